"""Changing something from a phone, in a real Chromium."""

import shlex
import socket
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.integration.browser import PHONE, browser, faults_of, sign_in, tab_to, update  # noqa: F401
from tests.live import eventually

# The command waits for the file `go`, and then does what that says.
SCRIPT = "touch started-$WATCHD_RUN; until [ -e go ]; do sleep 0.1; done; . ./go"
CONFIG = f"""
auth: {{operators: {{oncall: operator-token}}}}
tasks:
  job:
    owner: ops
    mode: recover
    workdir: .
    outcome: [{{file: out.md}}]
    recovery: {{failed: &script {{command: [sh, -c, "{SCRIPT}"]}}, false_success: *script, max_per_day: 100}}
  wipe:
    owner: ops
    mode: recover
    workdir: .
    recovery: {{failed: {{command: [rm, -rf, "{{workdir}}/cache"], undo: [mkdir, cache]}}}}
"""


@pytest.fixture
def daemon(live):
    return live(CONFIG, token="operator-token")


@pytest.fixture
def phone(browser):  # noqa: F811
    contexts = []

    def make(**options):
        contexts.append(browser.new_context(viewport=PHONE, has_touch=True, **options))
        return contexts[-1].new_page()

    yield make
    for each in contexts:
        each.close()


def ask(daemon, run="r1", status="error", **fields):
    daemon.send("end", run, status=status, **fields)
    requests = lambda: [it["data"] for it in daemon.hook.notices("approval.requested") if it["data"]["run"] == run]  # noqa: E731
    return eventually(requests)[0]["approval"]["url"]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def press(page, target):
    tab_to(page, target)
    page.keyboard.press("Enter")


def centre_of(target):
    target.tap(trial=True)  # waits until it takes taps
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@contextmanager
def first_second(page):
    """Keeps each new page in the second in which it ignores taps, however slow the machine is."""
    session = page.context.new_cdp_session(page)
    session.send("Animation.enable")
    session.send("Animation.setPlaybackRate", {"playbackRate": 0})
    yield
    session.send("Animation.setPlaybackRate", {"playbackRate": 1})
    session.detach()


def tap_twice(page, target, gap_ms):
    spot = centre_of(target)
    with first_second(page), page.expect_event("load"):  # the second tap may abort the first one's navigation
        page.touchscreen.tap(*spot)
        page.wait_for_timeout(gap_ms)
        page.touchscreen.tap(*spot)


def status_of(daemon):
    return daemon.http.get("/v1/status").json()


@pytest.mark.parametrize(("gap_ms", "scripts"), [(0, True), (300, False), (800, True)])
def test_two_taps_on_approve_decide_one_approval(daemon, phone, gap_ms, scripts):
    ask(daemon, "r1"), ask(daemon, "r2")
    sign_in(page := phone(java_script_enabled=scripts), daemon.url)
    tap_twice(page, button(page, "Approve"), gap_ms)
    expect(page.get_by_role("heading", level=1)).to_have_text("Approved")
    statuses = [each["status"] for each in daemon.http.get("/v1/approvals").json()["approvals"]]
    assert sorted(statuses) == ["approved", "pending"]


@pytest.mark.parametrize(("gap_ms", "scripts"), [(300, False), (800, True)])
def test_two_taps_pause_silence_and_close_once(daemon, phone, gap_ms, scripts):
    daemon.send("start")
    sign_in(page := phone(java_script_enabled=scripts), f"{daemon.url}/runs/r1")
    tap_twice(page, button(page, "Pause recovery"), gap_ms)
    page.get_by_text("Silence…").tap()
    page.get_by_label("Reason").fill("known")
    tap_twice(page, button(page, "Silence"), gap_ms)
    tap_twice(page, button(page, "Close run"), gap_ms)
    expect(button(page, "Reopen run")).to_be_visible()
    status = status_of(daemon)
    assert (status["paused"]["by"], len(status["silences"]), daemon.view()["closed"]) == ("oncall", 1, True)


def test_no_button_takes_a_tap_in_the_first_second_of_a_page(daemon, phone):
    ask(daemon)
    sign_in(page := phone(), daemon.url)
    states = """() => [...document.querySelectorAll("form[method=post] button")].map(it => {
        const [wait] = it.getAnimations();
        wait.currentTime = 900;
        const before = getComputedStyle(it).pointerEvents;
        wait.currentTime = 1100;
        return `${before} ${getComputedStyle(it).pointerEvents}`;
    })"""
    with first_second(page):
        page.reload()
        found = page.evaluate(states)
    assert set(found) == {"none auto"} and len(found) >= 4


def test_an_approval_says_where_what_and_whether_it_can_be_undone(daemon, phone):
    link, page = ask(daemon, task="wipe"), phone()
    for address, directory in ((link, daemon.folder.name), (daemon.url, str(daemon.folder))):
        page.goto(address) if address == link else sign_in(page, address)
        expect(page.locator("pre")).to_have_text("rm -rf ./cache")
        undone = "Perhaps. It has an undo, but is not marked reversible."
        expect(page.locator(".action dd")).to_have_text([socket.gethostname(), directory, undone, "mkdir cache"])


def test_closing_warns_of_an_action_that_started_after_the_page_was_drawn(daemon, phone):
    link = ask(daemon)
    sign_in(page := phone(), f"{daemon.url}/runs/r1")
    page.route("**/runs/r1", lambda route: route.abort(), times=100)  # it gets no update
    daemon.http.post(link, data={"decision": "approve"})
    eventually((daemon.folder / "started-r1").exists)
    tap_twice(page, button(page, "Close run"), 300)
    expect(page.get_by_text("Closing the run stops that midway")).to_be_visible()
    expect(page.locator("pre")).to_have_text(shlex.join(["sh", "-c", SCRIPT]))
    assert daemon.view()["incident"]["action"]["result"] == "running" and faults_of(page) == []
    page.unroute("**/runs/r1")
    press(page, button(page, "Stop the action and close the run"))
    press(page, button(page, "Reopen run"))
    expect(button(page, "Close run")).to_be_visible()
    assert daemon.trail("action") == ["started", "stopped"] and daemon.trail("decision")[-1] == "reopened"


def test_a_copy_of_the_cookie_is_worthless_after_signing_out(daemon, phone):
    sign_in(page := phone(), daemon.url)
    copy = phone(storage_state=page.context.storage_state())
    assert copy.goto(daemon.url).status == 200
    press(page, button(page, "Sign out"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert copy.goto(daemon.url).status == 401


@pytest.mark.parametrize(
    ("then", "result", "state"),
    [("touch out.md", "finished (exit 0)", "complete"), ("exit 3", "failed (exit 3)", "failed")],
)
def test_the_page_behind_a_link_follows_the_action_to_its_result(daemon, phone, then, result, state):
    (page := phone()).goto(ask(daemon))
    assert faults_of(page) == []
    page.set_viewport_size(PHONE)
    press(page, button(page, "Approve"))
    expect(page.locator("#progress")).to_contain_text("The action is running.")
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    page.reload()
    (daemon.folder / "next").write_text(then)
    (daemon.folder / "next").rename(daemon.folder / "go")
    expect(page.locator("#progress")).to_contain_text(f"The action {result}.")
    expect(page.locator("#progress")).to_contain_text("has recovered." if state == "complete" else "needs a person")
    expect(page.locator("#run-state .badge")).to_contain_text(state)
    expect(page.get_by_text("Approved by ops,")).to_be_visible()
    assert posts == [] and faults_of(page) == []


@pytest.mark.parametrize("hold", ["paused", "silenced", "brake"])
def test_an_action_is_said_to_be_held_before_and_after_it_is_approved(daemon, phone, hold):
    link = ask(daemon)
    if hold == "paused":
        daemon.http.post("/v1/pause")
    elif hold == "silenced":
        daemon.http.post("/v1/silences", json={"task": "job", "duration": "1h", "reason": "upgrade"})
    else:
        for name in "abcd":
            daemon.send("end", name, status="error")
    (page := phone()).goto(link)
    for words in ("If you approve, the action will be held", "The action is held"):
        for part in (words, hold, "the approval expires and nothing runs"):
            expect(page.locator("#progress")).to_contain_text(part)
        if words.startswith("If"):
            button(page, "Approve").tap()
    sign_in(page, daemon.url)
    expect(page.get_by_role("article").filter(has_text="approved, but held")).to_contain_text(hold)
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("Nothing needs you")
    assert not (daemon.folder / "started-r1").exists()


def test_approving_for_a_run_that_has_recovered_says_that_nothing_ran(daemon, phone):
    (page := phone()).route("**/*", lambda it: it.abort() if it.request.resource_type == "fetch" else it.continue_())
    page.goto(ask(daemon, status="ok"))  # with no update, which might take the button away
    (daemon.folder / "out.md").touch()
    with page.expect_navigation():
        press(page, button(page, "Approve"))
    page.unroute("**/*")
    expect(page.get_by_role("heading", level=1)).to_have_text("It recovered, so nothing ran")
    expect(page.locator("#run-state .badge")).to_contain_text("complete")
    assert not (daemon.folder / "started-r1").exists()


def test_a_link_decides_in_the_name_of_the_operator_who_is_signed_in(daemon, phone):
    sign_in(page := phone(), daemon.url)
    page.goto(ask(daemon))
    press(page, button(page, "Deny"))
    expect(page.get_by_text("Denied by oncall,")).to_be_visible()


def test_an_approval_sent_with_a_lost_session_is_said_not_to_have_been_made(daemon, phone):
    ask(daemon)
    sign_in(page := phone(java_script_enabled=False), daemon.url)
    page.context.clear_cookies()
    button(page, "Approve").tap()
    expect(page.get_by_text("Your approval was not made")).to_be_visible()
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That is not the token")).to_be_visible()
    sign_in(page, page.url)  # the address in the bar
    expect(page.get_by_role("heading", level=1)).to_have_text("Run this action?")
    expect(page.get_by_text("Your approval was not made")).to_be_visible()
    button(page, "Approve").tap()
    expect(page.get_by_text("Approved by oncall,")).to_be_visible()
    expect(page.get_by_text("Your approval was not made")).to_have_count(0)


def test_by_keyboard_one_takes_an_incident_pauses_with_a_reason_and_silences_a_task_with_no_run(daemon, phone):
    daemon.send("wait", reason="review")
    (page := phone()).goto(daemon.url)
    assert faults_of(page) == []
    page.set_viewport_size(PHONE)
    sign_in(page, f"{daemon.url}/runs/r1")
    press(page, button(page, "I have it"))
    expect(page.locator(".has-it")).to_contain_text("oncall has it")
    page.goto(f"{daemon.url}/controls")
    tab_to(page, page.get_by_label("Why"))
    page.keyboard.type("a deploy")
    daemon.http.post("/v1/runs/r1/close")
    update(page)  # what was typed outlasts another operator's change
    page.keyboard.press("Enter")
    expect(page.locator("#paused")).to_contain_text("a deploy")
    tab_to(page, page.get_by_label("What"))
    page.keyboard.type("w")
    tab_to(page, page.get_by_label("Reason"))
    page.keyboard.type("an upgrade\n")
    expect(page.get_by_text("Task wipe is silenced")).to_be_visible()
    expect(page.locator("#changes li")).to_have_count(4)
    assert faults_of(page) == []
    page.goto(f"{daemon.url}/approvals/none")
    assert faults_of(page) == []
