"""Reports on PostgreSQL, on several nodes, and in a real Chromium."""

import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.integration.browser import browser, page  # noqa: F401
from tests.integration.test_nodes_timelines import nodes  # noqa: F401
from tests.reports.figures import report, result
from tests.reports.test_figures import TestAnyDatabase  # noqa: F401
from tests.reports.test_schedule import read_due, send_due
from watchd.engine.report_schedules import send_report
from watchd.store.database import Store


def test_several_nodes_count_a_turn_once_and_send_one_report(nodes):  # noqa: F811
    a, *_ = cluster = nodes(more='reports: [{cron: "* * * * *", owner: lead}]')
    for node in cluster:
        send_due(node)
        node.send("turn", id="turn")
        node.send("end", id="end", status="error")
    cluster.wait(60)
    found = [(node, read_due(node)) for node in cluster]
    for node, (due,) in found:
        node.do(send_report, *due)
    assert [each["total"]["failed"] for each in a.notices("report")] == [1] == [report(a)["total"]["turns"]]
    assert not any(map(read_due, cluster))


@pytest.mark.parametrize("width", [1280, 375])
def test_a_viewer_signs_in_reads_the_report_and_narrows_it(live, page, tmp_path, width):  # noqa: F811
    now = time.time()
    with closing(Store(f"sqlite:///{tmp_path}/watchd.db")) as store, store.transaction():
        store.results.save([result(now - 2 * 86400), result(now, "failed", task="=1+1 & <i>", cost_usd=3)])
    daemon, errors = live("auth: {ingest_token: ingest-token, viewers: {board: viewer-token}}"), []
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{daemon.url}/report")
    page.on("console", lambda message: errors.append(message.text))
    page.locator("[name=token]").fill("viewer-token")
    page.keyboard.press("Enter")
    expect(page.get_by_text("1 of 2 turns complete. $4.00 spent, $3.00 of it")).to_be_visible()
    wasted, other = (page.locator(f"rect.{name}").bounding_box() for name in ("wasted", "other"))
    assert wasted["height"] == pytest.approx(3 * other["height"], rel=0.01) and wasted["x"] > other["x"]
    assert page.evaluate("document.documentElement.scrollWidth") == width and not errors

    page.get_by_role("region", name="By task").get_by_role("link", name="=1+1 & <i>").click()
    expect(page.locator(".lead")).to_contain_text("0 of 1 turn complete.")
    page.get_by_label("Time zone").fill("Berlin")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("alert")).to_contain_text("there is no such time zone")
    expect(page.get_by_label("Task")).to_have_value("=1+1 & <i>")
