"""The pages in a real Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.live import eventually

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
"""
RUN = '<img src=x onerror="document.title=1">/..#?'
TOOL = "<script>document.title=1</script>\x1b[31m[red]"

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def daemon(live):
    return live(CONFIG, token="operator-token")


def sign_in(page, url, token="operator-token"):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_an_operator_signs_in_finds_a_stuck_run_reads_why_approves_and_sees_it_verified(daemon, page):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    sign_in(page, daemon.url, "ingest-token")
    expect(page.get_by_role("alert")).to_have_text("That is not the token of an operator or a viewer.")
    sign_in(page, daemon.url)
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing needs you")

    daemon.send("start", run=RUN, pid=os.getpid())
    daemon.send("wait", run="other", dependency="background")
    for _ in range(12):
        daemon.send("tool", run=RUN, name=TOOL, args="same", result="same")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()  # with no reload
    page.get_by_label("State").select_option("stuck")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_role("row").filter(has_text=RUN).get_by_role("link").click()

    expect(page.get_by_role("heading", level=1)).to_contain_text("job on ")
    expect(page.locator(".who code")).to_have_text(RUN)
    expect(page.locator(".lead")).to_contain_text("repeating the same <script>document.title=1</script>[red] call")
    assert page.locator("main img, main script").count() == 0
    for command in (["status"], ["explain", RUN]):
        shown = daemon.cli(*command).stdout
        assert RUN in shown and "</script>[red] call" in shown and "\x1b" not in shown

    page.get_by_role("button", name="Approve").focus()
    page.wait_for_timeout(4000)  # the keyboard's place outlasts a live update
    page.keyboard.press("Enter")
    expect(page.locator(".lead")).to_contain_text("complete")
    expect(page.get_by_text("was approved by oncall")).to_be_visible()
    expect(page.get_by_text("Resolved on evidence.")).to_be_visible()
    assert all(address.startswith(daemon.url) for address in addresses)


def test_the_link_in_a_notice_decides_on_a_phone_with_no_sign_in(daemon, page):
    daemon.send("end", run="a-long-name-" * 15, status="error")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(daemon.notice("approval.requested")["approval"]["url"])
    expect(page.locator("pre")).to_have_text("touch out.md")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Approved")
    eventually((daemon.folder / "out.md").exists)


def test_a_notice_leads_to_its_run_where_one_can_silence_and_pause_and_a_dead_daemon_shows(daemon, page):
    daemon.send("wait", reason="review")
    sign_in(page, daemon.notice("run.waiting")["url"])
    page.get_by_label("Reason").fill("known")
    page.get_by_role("button", name="Silence").click()
    page.get_by_role("button", name="Pause recovery").click()
    expect(page.get_by_text("Recovery is paused, by oncall")).to_be_visible()
    status = daemon.http.get("/v1/status").json()
    assert [(each["run"], each["reason"]) for each in status["silences"]] == [("r1", "known")]
    daemon.kill()
    expect(page.get_by_text("watchd does not answer")).to_be_visible()


def test_a_search_finds_a_run_by_its_label_and_long_names_fit_a_phone(daemon, page):
    labels = {f"key{number}": "<b>" + "w" * 190 for number in range(31)}
    daemon.send("start", run="r1", host="h" * 200, workdir="/srv/" + "f" * 100, labels=labels | {"ticket": "OPS-7"})
    daemon.send("start", run="r2")
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, daemon.url)
    page.get_by_label("Search").fill("ticket=ops-7")
    page.keyboard.press("Enter")
    expect(page.locator(".runs a")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(".runs a").click()
    expect(page.locator(".who")).to_contain_text("label ticket=OPS-7")
    assert page.evaluate("document.documentElement.scrollWidth") == 360 and page.locator(".who b").count() == 0


def test_a_form_on_another_site_changes_nothing(daemon, page):
    sign_in(page, daemon.url)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    form = f'<form method="post" action="{daemon.url}/do/pause"><button>Win</button></form>'
    page.route(daemon.hook.url, lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(daemon.hook.url)  # another port of the same host, so the cookie does go along
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("did not come from this page")
    assert daemon.http.get("/v1/status").json()["paused"] is None
