"""A heartbeat's steps and spend are judged, and a healthy one raises nothing."""

import json
from datetime import UTC, datetime

import pytest

from tests.openclaw.home import TASK, calls, files, result, says, truth, user

POLL = user("[OpenClaw heartbeat poll]", "heartbeat")
SPEND = "alert.spend_without_progress"


@pytest.fixture
def claw(home):
    """A session whose own turn is complete."""
    made = home("working")
    made.t.outcome = "pass"
    return made.show("end")


def beat(claw, *messages, cost=0.01, reply="NO_REPLY"):
    """Each is written whole between two looks."""
    claw.append(POLL, *messages, says(reply, cost))
    claw.set_status("done")
    claw.wait(14)


def step(text, tool="exec", **arguments):
    return calls("a", tool, **arguments), result("a", text)


def scanned(cli, path):
    runs = map(json.loads, cli("scan", "--json", path).stdout.splitlines())
    (history,) = (run["history"] for run in runs if run["run"].endswith(":chores"))
    return {each["state"] for each in history}, {alert for each in history for alert in each["alerts"]}


@pytest.mark.parametrize("capture", ["heartbeats", "heartbeats-isolated"])
def test_recorded_heartbeats_are_one_run_whose_loop_is_reported(home, cli, capture):
    claw = home(capture).show("mid")
    assert claw.labelled(chore="heartbeat")["alerts"] == ["repeating"]
    claw.show("end").look()
    run = claw.labelled(chore="heartbeat")
    assert (run["state"], claw.t.told(), claw.t.orders) == ("ended", ["alert.repeating"], [])
    assert run["totals"]["tool_calls"] == 15
    assert scanned(cli, claw.path) == ({"starting", "working", "ended"}, {"repeating"})


def test_the_spend_of_heartbeats_adds_up_although_each_has_a_session_of_its_own(home, cli):
    claw = home("v2026.3.24-heartbeats")
    claw.look()
    (folder := claw.path / "agents/main/sessions").mkdir(parents=True)
    for name in "abcdef":
        at = datetime.fromtimestamp(claw.t.now, UTC).isoformat()
        messages = enumerate([POLL, *step("no mail"), says("HEARTBEAT_OK", 1.5)])
        rows = [{"type": "session", "version": 3, "id": name, "timestamp": at, "cwd": "/work"}]
        rows += ({"type": "message", "id": f"{name}{n}", "timestamp": at, "message": it} for n, it in messages)
        claw.write(folder / "sessions.json", json.dumps({"agent:main:main:heartbeat": {"sessionId": name}}))
        claw.write(folder / f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        claw.wait(14)
    assert ([run["state"] for run in claw.runs()], claw.t.told()) == (["ended"], [SPEND])
    assert scanned(cli, claw.path)[1] == {"spend_without_progress"}


def test_heartbeats_that_take_the_same_steps_are_no_loop_and_never_stuck(claw, cli):
    for _ in range(12):
        beat(claw, *step("no mail"), *step("clean", command="git status"))
    assert (claw.t.told(), claw.t.orders, claw.run()["state"]) == ([], [], "complete")
    assert scanned(cli, claw.path) == ({"starting", "working", "ended"}, set())


@pytest.mark.parametrize(
    ("steps", "reply"),
    [
        (lambda _: (), "HEARTBEAT_OK"),
        (lambda _: step("no mail"), "Nothing needs attention."),
        (lambda number: step("recorded", "heartbeat_respond", outcome="no_change", summary="z" * number), ""),
    ],
)
def test_what_heartbeats_spend_on_nothing_new_adds_up_across_a_restart(claw, cli, steps, reply):
    told = []
    for number in range(8):
        beat(claw, *steps(number), cost=1.1, reply=reply)
        told.append(len(claw.t.notices(SPEND)))
        claw.t.restart()
    assert told[3:] in ([0, 1, 1, 1, 1], [0, 0, 1, 1, 1])  # the first one's steps or reply are new
    assert (claw.t.told(), claw.t.orders) == ([SPEND], [])
    assert scanned(cli, claw.path)[1] == {"spend_without_progress"}


def test_spend_that_was_missed_while_watchd_was_down_is_reported(claw):
    beat(claw, *[says("NO_REPLY", 1), POLL] * 9, cost=1)
    assert "$10.00" in claw.t.notices(SPEND)[0]["summary"]


@pytest.mark.parametrize("news", ["step", "reply", "report", "request"])
def test_anything_new_starts_the_count_again(claw, cli, news):
    for word in ("one", "two", "three", "four", "five", "six"):
        if news == "request":
            claw.append(user("Hello."), says("Hello."))
        steps = {"step": step(word), "report": step("recorded", "heartbeat_respond", outcome="done", summary=word)}
        beat(claw, *steps.get(news, ()), cost=1.5, reply=word if news == "reply" else "NO_REPLY")
    assert (claw.t.told(), scanned(cli, claw.path)[1]) == ([], set())


def test_a_heartbeat_that_polls_its_background_command_is_waiting(claw, cli):
    claw.set_status("running")
    claw.append(POLL, calls("a"), result("a", "running", status="running", sessionId="calm-otter"))
    for _ in range(8):
        claw.append(*step("nothing new", "process"))
        claw.wait(8)
    assert (claw.labelled(chore="heartbeat")["state"], claw.t.told()) == ("waiting", [])
    claw.append(user("Hello."), says("Hello."))
    claw.wait(8)
    assert claw.labelled(chore="heartbeat")["state"] == "ended"
    assert json.loads(cli("scan", "--json", claw.path).stdout.splitlines()[1])["state"] == "ended"


def test_a_heartbeat_that_is_stuck_gets_no_message(home):
    claw = home("heartbeats", TASK.replace('{nudge: "Try another way."}', '{interrupt: "Go on.", reversible: true}'))
    claw.show("mid").append(result("call13", "no such file"), *step("no such file"))
    claw.wait(40)
    run = claw.labelled(chore="heartbeat")
    assert (run["state"], claw.t.trail("decision", run["run"]), claw.t.orders) == ("stuck", ["no_route"], [])


@pytest.mark.parametrize("end", ["timeout", "gateway down", "silence"])
def test_a_heartbeat_that_is_cut_short_is_no_incident(home, end):
    claw = home("working", "match: {runtime: openclaw}").show("end")
    claw.append(POLL, *step("no mail"))
    claw.set_status({"timeout": "timeout", "gateway down": "running"}.get(end))
    claw.gateway_up = end != "gateway down"
    claw.wait(130)
    assert (claw.labelled(chore="heartbeat")["state"], claw.t.told()) == ("ended", [])


def test_a_heartbeat_that_an_older_release_removes_from_the_transcript_has_ended(home):
    capture = "v2026.3.24-heartbeats"
    claw = home(capture).show("mid")
    claw.show("end").wait(40)
    run = claw.labelled(chore="heartbeat")
    assert (run["state"], claw.t.told()) == ("ended", ["alert.repeating"])
    assert "cat inbox" not in "".join(files(f"{capture}/end").values())
    assert run["totals"]["cost_usd"] < truth(capture)["served_cost_usd"]


def test_what_a_heartbeat_did_is_kept_only_as_hashes(claw):
    claw.append(POLL, *step("CANARY", command="CANARY"), says("CANARY"))
    batch = claw.poll()
    assert batch.cursors["routines"] and "CANARY" not in repr(batch)


def test_a_fork_that_copies_heartbeats_gets_no_run_for_them(cli, tmp_path):
    (text,) = (text for name, text in files("v2026.3.24-heartbeats/end").items() if name.endswith(".jsonl"))
    header, *rows = text.splitlines(keepends=True)
    request = {"type": "message", "id": "new", "timestamp": "2027-01-15T08:00:00Z", "message": user("Go on.")}
    (tmp_path / "a.jsonl").write_text(text)
    (tmp_path / "b.jsonl").write_text(
        json.dumps(json.loads(header) | {"id": "fork"}) + "\n" + "".join(rows) + json.dumps(request)
    )
    runs = [json.loads(line)["run"] for line in cli("scan", "--json", "a.jsonl", "b.jsonl").stdout.splitlines()]
    assert runs == [f"{json.loads(header)['id']}:chores", "fork"]
