"""What the pages show, in a real Chromium."""

import os
import re
import time
from contextlib import closing
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.integration.browser import DESKTOP, PHONE, faults_of, sign_in, tab_to, update
from tests.live import Live, eventually
from tests.timeline import Timeline
from watchd.engine import controls

CONFIG = """
auth: {ingest_token: ingest-token, operators: {oncall: operator-token}}
tasks:
  job:
    owner: ops
    mode: recover
    workdir: .
    window: 3s
    outcome: [{file: out.md}]
    recovery: {stuck: {command: [touch, out.md]}, failed: {command: [touch, out.md]}}
  plain: {owner: ops}
  nightly: {owner: ops, workdir: ., schedule: {cron: "0 3 1 1 *"}, outcome: [{file: watchd.yaml, fresh: false}]}
  "..": {}
"""
RUN = '<img src=x onerror="document.title=1">/..#?'
TOOL = "<script>document.title=1</script>\x1b[31m[red]"
DAY = 86400
NOON = (time.time() // DAY - 4) * DAY + 12 * 3600  # UTC, some days ago


@pytest.fixture
def daemon(live):
    return live(CONFIG, token="operator-token")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A daemon with a run of each kind, some with a past. No test changes it."""
    folder = tmp_path_factory.mktemp("fleet")
    with closing((t := Timeline(folder, "expire: 7d\nwindow: 30s", start=NOON)).store):
        for value, then in ((0, "1s"), (1, "60s"), (10, "1s")):
            t.send("progress", "steps", value=value)
            t.wait(then)
        t.do(controls.close_run, "steps", "oncall")
        t.send("wait", "old", dependency="background", due="5d")
        t.now += 2 * DAY
        t.send("end", "old", status="cancelled")
    with closing(Live(folder, CONFIG, token="operator-token").start()) as live:
        live.send("end", "asking", status="error")
        live.send("claim", "done", task="nightly")
        live.send("tool", "spender", task="plain", name="read")
        live.send("usage", "spender", task="plain", cost_usd=85)
        live.send("wait", "question", task="plain", dependency="input")
        live.send("wait", "limited", task="plain", dependency="rate_limit")
        live.send("tool", "typo", task="nihgtly", name="read")
        for name in (".", "..", "a/../b"):
            live.send("start", name, task="..")
        labels = {f"key{number}": "<b>" + "w" * 190 for number in range(31)} | {"ticket": "OPS-7"}
        live.send("start", "long", task="plain", host="h" * 200, workdir="/srv/" + "f" * 100, labels=labels)
        live.notice("approval.requested")
        live.until("complete", "done")
        yield live
    assert "Traceback" not in live.log.read_text()


def headline(page):
    return page.get_by_role("heading", level=1)


def test_an_operator_signs_in_finds_a_stuck_run_reads_why_approves_and_sees_it_verified(daemon, page):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    sign_in(page, daemon.url)
    expect(headline(page)).to_have_text("Nothing needs you")

    daemon.send("start", run=RUN, pid=os.getpid())
    daemon.send("wait", run="other", dependency="background")
    for _ in range(12):
        daemon.send("tool", run=RUN, name=TOOL, args="same", result="same")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()  # with no reload
    page.get_by_role("link", name="stuck 1").click()
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_role("row").filter(has_text=RUN).get_by_role("link").click()

    expect(headline(page)).to_contain_text("job on ")
    expect(page.locator(".who code")).to_have_text(RUN)
    expect(page.locator(".lead")).to_contain_text("repeating the same <script>document.title=1</script>[red] call")
    assert page.locator("main img, main script").count() == 0
    for command in (["status"], ["explain", RUN]):
        shown = daemon.cli(*command).stdout
        assert RUN in shown and "</script>[red] call" in shown and "\x1b" not in shown

    address = page.url
    tab_to(page, page.get_by_role("button", name="Approve"))
    update(page)  # the keyboard's place outlasts it
    with page.expect_navigation():
        page.keyboard.press("Enter")
    eventually((daemon.folder / "out.md").exists)
    page.goto(address)
    expect(page.locator(".lead")).to_contain_text("complete")
    expect(page.locator("#incidents")).to_contain_text("approved by oncall")
    assert all(address.startswith(daemon.url) for address in addresses)


def test_a_run_that_spends_without_progress_comes_first_and_a_filter_finds_it(fleet, page):
    sign_in(page, fleet.url)
    expect(headline(page)).to_have_text("Needs you: 3")
    expect(page.locator(".card").first).to_contain_text("It has spent $85.00")
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_label("State").select_option("with an alert")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("spender")])


def test_a_wait_for_a_person_is_set_apart_from_one_for_a_rate_limit(fleet, page):
    sign_in(page, fleet.url)
    expect(page.locator(".card", has_text="question")).to_contain_text("waiting for a person")
    expect(page.locator(".card", has_text="limited")).to_have_count(0)
    expect(page.locator("#task-plain")).to_contain_text(re.compile(r"waiting for a person 1\s+‖ waiting 1"))


def test_counts_follow_the_filter_and_keep_it_and_back_restores_filter_and_list_together(fleet, page):
    sign_in(page, f"{fleet.url}/?task=plain")  # as 0.1.0 linked to it
    counts = ["! with an alert 1", "⚑ waiting for a person 1", "‖ waiting 2", "▸ working 1", "▹ starting 1"]
    expect(page.locator("#runs .counts a")).to_have_text(counts)
    page.get_by_role("link", name="starting 1").click()
    expect(page.get_by_label("Task", exact=False).and_(page.locator("select"))).to_have_value("plain")
    expect(page.locator("tbody tr")).to_have_count(1)

    page.get_by_label("State").select_option("waiting")
    page.get_by_label("Search").fill("limited")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_contain_text("limited")
    page.go_back()
    expect(page.locator("tbody tr")).to_contain_text("long")
    expect(page.get_by_label("State")).to_have_value("starting")
    expect(page.get_by_label("Search")).to_have_value("")


def test_progress_is_drawn_in_steps(fleet, page):
    sign_in(page, f"{fleet.url}/runs/steps")
    points = [tuple(map(float, it.split(","))) for it in page.locator("polyline").get_attribute("points").split()]
    lines = [(x2 - x1, y1 - y2) for (x1, y1), (x2, y2) in pairwise(points)]
    assert all(0 in line for line in lines)
    flat, jump = max(lines), max(lines, key=lambda line: line[1])
    assert flat[0] > 90 and jump[1] > 80 and lines.index(jump) == lines.index(flat) + 1
    expect(page.get_by_text("+10 gained")).to_be_visible()


def test_a_run_that_was_closed_at_work_reads_as_closed_and_a_search_finds_it(fleet, page):
    sign_in(page, fleet.url)
    page.get_by_label("Search").fill("STEPS")
    page.keyboard.press("Enter")
    page.locator("#closed tbody a").click()
    expect(page).to_have_title(re.compile(" is closed"))
    expect(page.locator(".lead")).to_have_text("closed It was still working when it was closed.")
    expect(page.get_by_text("Closed by oncall")).to_be_visible()


def test_when_all_runs_have_closed_the_latest_results_show(daemon, page):
    sign_in(page, daemon.url)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    assert faults_of(page) == []
    daemon.send("claim", task="nightly")
    daemon.until("complete")
    daemon.http.post("/v1/runs/r1/close")
    update(page)
    expect(page.locator("#runs")).to_contain_text(re.compile(r"Latest results.*complete.*nightly", re.DOTALL))
    expect(page.get_by_text("No runs yet")).to_have_count(0)


def test_times_have_dates_and_are_in_the_readers_zone_also_in_sentences(fleet, browser):
    with browser.new_context(timezone_id="Pacific/Kiritimati", locale="en-GB") as context:  # 14 hours ahead of UTC
        sign_in(page := context.new_page(), f"{fleet.url}/runs/old")
        days = [time.gmtime(NOON + days * DAY).tm_mday for days in (3, 1)]
        times = page.locator("#history time")
        for _ in range(2):
            expect(times.last).to_have_text(re.compile(rf"^{days[1]} \w+.* 0?2:01:02 GMT\+14"))
            expect(times.first).to_have_text(re.compile(rf"^{days[0]} \w+.* 0?2:01:02 GMT\+14"))
            update(page)
        page.goto(f"{fleet.url}/runs/asking")
        expect(page.locator("#incidents li > span", has_text="GMT+14")).not_to_have_count(0)
        expect(page.locator("main")).not_to_contain_text("UTC")


def test_a_task_leads_to_its_schedule_and_results_and_a_run_says_what_was_checked(fleet, page):
    sign_in(page, fleet.url)
    expect(page.locator("#task-nightly").get_by_role("img")).to_have_accessible_name(re.compile(": complete$"))
    tab_to(page, page.locator("#tasks").get_by_role("link", name="nightly"))
    page.keyboard.press("Enter")
    expect(page.locator("#definition")).to_contain_text("0 3 1 1 * in UTC")
    expect(page.locator(".tiles")).to_contain_text("Jan 1")
    tab_to(page, page.locator("#history").get_by_role("link", name="done"))
    page.keyboard.press("Enter")
    expect(page.locator("#facts")).to_contain_text(re.compile(r"watchd.yaml exists\.\s*Answer\s*Passed"))
    expect(page.locator("#facts")).to_contain_text(str(fleet.folder))
    page.goto(f"{fleet.url}/runs/typo")
    expect(page.get_by_text("It named the task nihgtly, which does not exist.")).to_be_visible()


@pytest.mark.parametrize("name", [".", "..", "a/../b"])
def test_links_work_for_names_that_look_like_paths(fleet, page, name):
    sign_in(page, fleet.url)
    page.locator("#tasks").get_by_role("link", name="..").click()
    expect(headline(page)).to_have_text("..")
    page.get_by_role("row").filter(has=page.get_by_text(f"{name} · native", exact=True)).get_by_role("link").click()
    expect(page.locator(".who code")).to_have_text(name)


@pytest.mark.parametrize(
    "path", ["/", "/runs?q=ticket%3Dops-7", "/tasks/nightly", "/runs/asking", "/runs/long", "/report"]
)
def test_each_page_is_accessible_fits_a_phone_and_has_every_control_on_the_keyboards_way(fleet, page, path):
    sign_in(page, fleet.url + path)
    assert faults_of(page) == []
    assert page.locator(".who b").count() == 0
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        page.reload()
        count = page.evaluate("""() => {
            const shown = [...document.querySelectorAll("a, button, summary, select, input, [tabindex]")];
            window.unreached = new Set(shown.filter(it => it.checkVisibility()));
            addEventListener("focusin", event => unreached.delete(event.target));
            return unreached.size;
        }""")
        for _ in range(count):
            page.keyboard.press("Tab")
        assert count > 5 and page.evaluate("[...unreached].map(it => it.outerHTML)") == []


def test_on_a_phone_the_filter_and_the_controls_are_on_the_first_screen(fleet, page):
    page.set_viewport_size(PHONE)
    sign_in(page, fleet.url)
    for path, label in (
        ("/", "Find runs"),
        ("/runs", "Filter"),
        ("/runs/asking", "Close run"),
        ("/tasks/job", "Silence…"),
    ):
        page.goto(fleet.url + path)
        expect(page.get_by_text(label, exact=True)).to_be_in_viewport(ratio=1)


def test_a_form_on_another_site_changes_nothing(daemon, page):
    sign_in(page, daemon.url)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    form = f'<form method="post" action="{daemon.url}/do/pause"><button>Win</button></form>'
    page.route(daemon.hook.url, lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(daemon.hook.url)  # another port of the same host, so the cookie does go along
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("did not come from this page")
    assert daemon.http.get("/v1/status").json()["paused"] is None
