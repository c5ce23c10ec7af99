"""How a page keeps itself up to date, in a real Chromium: it says what is so, and nothing moves under a finger."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect

from tests.integration.browser import DESKTOP, PHONE, faults_of, sign_in, update
from tests.live import eventually

CONFIG = """
auth: {ingest_token: ingest-token, operators: {oncall: operator-token}}
brake: {runs: 100}
tasks:
  job: {owner: ops, mode: recover, workdir: ., recovery: {failed: {command: ["true"]}}}
  plain: {owner: ops}
"""


@pytest.fixture
def daemon(live):
    return live(CONFIG, token="operator-token")


def ask(daemon, run):
    """The id of the approval that the run's failure asks for."""
    daemon.send("end", run, status="error")
    return eventually(lambda: (daemon.view(run)["incident"] or {}).get("approval"))["id"]


def middle(locator):
    box = locator.bounding_box()
    return [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]


def pressed_at(page, point):
    """The form that a tap there would send, by its action and its id."""
    page.evaluate("document.getAnimations().forEach(it => it.finish())  // a new button's first second")
    return page.evaluate(
        """([x, y]) => {
            const form = document.elementFromPoint(x, y).closest("button:enabled")?.form;
            return form && [form.getAttribute("action"), form.elements.id?.value];
        }""",
        point,
    )


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_an_approval_stays_put_whatever_comes_or_goes(daemon, page, size):
    first = ask(daemon, "first")
    page.set_viewport_size(size)
    sign_in(page, daemon.url)
    card = page.locator(f"#kept-approval-{first}")
    approve = card.get_by_role("button", name="Approve")
    point = middle(approve)

    def stays(change):
        change()
        update(page)
        assert middle(approve) == pytest.approx(point, abs=1)
        assert pressed_at(page, point) == ["/do/approve", first]

    stays(lambda: ask(daemon, "second"))
    stays(lambda: daemon.send("usage", "spender", task="plain", cost_usd=85))  # which a fresh page would show first
    expect(page.locator(".card")).to_have_text([re.compile(name) for name in ("first", "second", "spender")])
    stays(lambda: daemon.http.post("/v1/pause"))  # a banner above, and another in the card
    stays(lambda: daemon.http.delete("/v1/pause").raise_for_status())

    box = card.bounding_box()
    daemon.http.post(f"/v1/approvals/{first}", json={"decision": "deny"}).raise_for_status()
    update(page)
    expect(card).to_contain_text("This was decided elsewhere")
    expect(approve).to_be_disabled()
    assert card.bounding_box() == pytest.approx(box, abs=1)
    assert pressed_at(page, point) is None
    assert faults_of(page) == []


def test_a_button_that_takes_the_place_of_another_takes_no_tap_until_the_reader_has_stirred(daemon, page):
    daemon.send("tool", task="plain", name="read")
    page.clock.install()
    sign_in(page, f"{daemon.url}/runs/r1")
    close = page.get_by_role("button", name="Close run")
    point = middle(close)
    daemon.send("start", task="plain", new_turn=True)  # so that it would close another turn
    update(page)
    page.clock.run_for(2000)
    assert middle(close) == pytest.approx(point, abs=1) and pressed_at(page, point) is None
    page.mouse.click(*point)
    page.clock.run_for(2000)
    assert pressed_at(page, point) == ["/do/close", "r1"] and not daemon.view()["closed"]


@pytest.mark.parametrize(("path", "label"), [("/", "I have it"), ("/runs/working", "Close run")])
def test_a_second_tap_does_nothing_even_seconds_later(daemon, page, path, label):
    for run in ("r1", "r2"):
        daemon.send("end", run, task="plain", status="error")
    daemon.send("tool", "working", task="plain", name="read")
    page.clock.install()
    page.clock.pause_at(time.time() + 3600)  # from here on, only the test moves it
    sign_in(page, daemon.url + path)
    point = middle(page.get_by_role("button", name=label).first)
    assert pressed_at(page, point)
    with page.expect_navigation():
        page.mouse.click(*point)
    point = middle(page.locator("main form[method=post] button").first)  # it overlaps the one that was tapped
    page.clock.run_for(2500)
    assert pressed_at(page, point) is None
    page.clock.run_for(2000)
    assert pressed_at(page, point)[0] == ("/do/ack" if path == "/" else "/do/reopen")


def test_the_gap_that_holds_a_card_in_place_does_not_stay(daemon, page):
    page.set_viewport_size(PHONE)
    page.clock.install()
    daemon.send("end", "r1", task="plain", status="error")
    sign_in(page, daemon.url)
    top, card = page.get_by_role("heading", level=1), page.locator("#need-r2")
    at_first = middle(top)
    daemon.send("end", "r2", task="plain", status="error")
    daemon.http.post("/v1/runs/r1/close")
    update(page)
    held = middle(card)
    for locator, place in ((card, held), (top, at_first)):
        page.clock.fast_forward("11:00")
        update(page)
        expect(page.locator("#need-r1")).to_have_count(0)
        assert middle(locator) == pytest.approx(place, abs=1)


def test_the_answer_to_a_form_has_its_time_and_is_given_once(daemon, page):
    sign_in(page, f"{daemon.url}/?done=already_paused")
    expect(page.get_by_role("status")).to_have_text(re.compile(r"already paused\. .*\d:\d\d:\d\d"))
    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)


def test_a_failure_appears_while_text_is_selected(daemon, page):
    sign_in(page, daemon.url)
    page.get_by_role("heading", name="Tasks").select_text()
    daemon.send("end", task="plain", status="error")
    expect(page.get_by_role("heading", level=1)).to_have_text("Needs you: 1")
    expect(page.locator(".card")).to_contain_text("failed")
    assert page.evaluate("getSelection().toString()").strip() == "Tasks"


def test_typed_text_the_focus_and_an_open_form_outlast_an_update(daemon, page):
    daemon.send("start", task="plain")
    sign_in(page, f"{daemon.url}/runs/r1")
    page.get_by_text("Silence…").click()
    page.get_by_label("For").and_(page.locator("select")).select_option("4h")
    page.get_by_label("Reason").press_sequentially("kno")
    daemon.send("end", task="plain", status="error")
    daemon.http.post("/v1/pause")
    update(page)
    expect(page.locator(".lead")).to_contain_text("failed")
    expect(page.get_by_role("button", name="I have it")).to_be_visible()
    expect(page.locator("select[name=duration]")).to_have_value("4h")
    with page.expect_navigation():
        page.keyboard.type("wn\n")
    (silence,) = daemon.http.get("/v1/status").json()["silences"]
    assert (silence["run"], silence["reason"]) == ("r1", "known")


def test_a_page_says_in_view_that_it_has_lost_the_daemon_and_when_it_was_updated(daemon, page):
    for number in range(30):
        daemon.send("tool", f"r{number}", task="plain", name="read")
    page.set_viewport_size(PHONE)
    page.clock.install()
    sign_in(page, f"{daemon.url}/?state=working#runs")
    page.locator("tbody tr").last.scroll_into_view_if_needed()
    warning = page.get_by_role("alert")

    def warns(text):
        expect(warning).to_contain_text(re.compile(rf"{text}.* Updated .*\d:\d\d:\d\d"))
        expect(warning).to_be_in_viewport(ratio=1)
        expect(page).to_have_title(re.compile("^Out of date"))

    def recovers():
        update(page)
        expect(warning).to_be_hidden()
        expect(page).to_have_title("Runs · watchd")

    for status, text in ((502, "status 502"), (200, "Something other than watchd")):
        page.route("**/*", lambda route, _, status=status: route.fulfill(status=status, body="<h1>A proxy</h1>"))
        update(page)
        warns(text)
        page.unroute("**/*")
        recovers()

    cookies = page.context.cookies()
    page.context.clear_cookies()
    update(page)
    warns("signed out")
    expect(warning.get_by_role("link", name="Sign in")).to_be_visible()
    page.context.add_cookies(cookies)
    recovers()

    page.clock.pause_at(time.time() + 3600)  # from here on, only the test moves it
    recovers()
    daemon.process.send_signal(signal.SIGSTOP)
    page.clock.set_system_time(time.time() + 7200)  # as when a phone wakes
    page.clock.run_for(500)
    warns("Reconnecting")
    page.clock.run_for(3000)
    warns("does not answer")  # the request hangs
    daemon.process.send_signal(signal.SIGCONT)
    page.clock.resume()
    recovers()

    daemon.stop()
    update(page)
    warns("does not answer")
    assert faults_of(page) == []
