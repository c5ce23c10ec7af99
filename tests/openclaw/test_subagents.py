"""A run that has spawned a subagent waits for it, in each release, and a scan shows the waits that are over."""

import json

import pytest

from tests.openclaw.home import AGENT_DB, STATE_DB, calls, files, result, says, truth, unpack, user

CAPTURES = ["subagents", "v2026.7.35-subagents", "v2026.3.24-subagents"]
PARENTS = {"report": {"session": "report"}, "yield": {"session": "yielder"}, "cron": {"job": "nightly"}}


def scanned(cli, path):
    return [json.loads(line) for line in cli("scan", "--json", path).stdout.splitlines()]


def states(run):
    return [each["state"] for each in run["history"] if each["state"] not in ("starting", "working")]


@pytest.mark.parametrize("capture", CAPTURES)
def test_the_outcome_is_checked_only_when_the_subagents_are_done(home, capture):
    claw = home(capture)
    for name, labels in PARENTS.items():
        claw.t.outcome = "fail"
        claw.show(f"{name}-mid")
        claw.t.restart()
        claw.wait(8)
        claw.t.outcome = "pass"
        claw.show(f"{name}-end")
        assert states(claw.labelled(**labels)) == ["waiting", "complete"]
    assert (claw.t.told(), claw.t.orders, claw.skipped) == ([], [], 0)
    assert sorted(run["state"] for run in claw.runs()) == ["complete"] * 3 + ["ended"] * 4
    assert sum(run["totals"]["cost_usd"] for run in claw.runs()) == pytest.approx(truth(capture)["served_cost_usd"])


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("name", PARENTS)
def test_the_transcript_alone_shows_the_wait_however_long_it_is(home, capture, name):
    claw = home(capture)
    claw.look()
    claw.put(f"{name}-mid")
    for path in (STATE_DB, "subagents/runs.json"):
        (claw.path / path).unlink(missing_ok=True)
    claw.wait(100)
    assert states(claw.labelled(**PARENTS[name])) == ["waiting"]


def test_a_subagent_that_ends_with_no_report_leaves_a_claim(home):
    claw = home("v2026.3.24-subagents").show("report-mid")
    claw.t.now += 30
    claw.write(claw.path / "subagents/runs.json", files(f"{claw.capture}/report-end")["subagents/runs.json"])
    claw.wait(40)
    assert states(claw.labelled(session="report")) == ["waiting", "false_success"]


def finish_the_subagent(claw):
    claw.sql(STATE_DB, "UPDATE task_runs SET status = 'succeeded', ended_at = ?", int(claw.t.now * 1000))
    claw.sql(AGENT_DB, "DELETE FROM transcript_events WHERE session_id != ?", claw.labelled(session="report")["run"])
    claw.sql(AGENT_DB, "UPDATE session_windows SET status = 'running', started_at = ?", int(claw.t.now * 1000))


def test_a_slow_answer_to_the_report_is_still_awaited(home):
    claw = home("subagents").show("report-mid")
    finish_the_subagent(claw)
    claw.wait(100)
    assert states(claw.labelled(session="report")) == ["waiting"]


def test_the_answer_to_the_report_is_not_taken_for_the_heartbeat_before_it(home):
    claw = home("subagents").show("report-mid")
    finish_the_subagent(claw)
    claw.append(user("[OpenClaw heartbeat poll]", "heartbeat"), says("NO_REPLY"), calls("a"), result("a", "ok"))
    claw.append(says("Done."))
    claw.set_status("done")
    claw.t.outcome = "pass"
    claw.wait(8)
    run, chores = claw.labelled(session="report"), claw.labelled(chore="heartbeat")
    assert (run["state"], run["totals"]["tool_calls"]) == ("complete", 2)
    assert (chores["state"], chores["totals"]["model_calls"]) == ("ended", 1)


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_scan_shows_the_waits_for_subagents(cli, tmp_path, capture):
    runs = scanned(cli, unpack(f"{capture}/cron-end", tmp_path / "claw"))
    assert sorted(states(run)[0] for run in runs) == ["ended"] * 4 + ["waiting"] * 3
    assert {run["state"] for run in runs} == {"ended"}


@pytest.mark.parametrize("capture", CAPTURES[1:])
def test_a_transcript_with_no_index_shows_who_waited_and_who_is_a_subagent(cli, tmp_path, capture):
    folder = unpack(f"{capture}/yield-end", tmp_path / "claw") / "agents/main/sessions"
    found = sorted((run["reasons"], "waiting" in states(run)) for run in scanned(cli, folder))
    assert found == [(["idle"], False)] * 3 + [(["no_outcome"], True)] * 2


@pytest.mark.parametrize(("capture", "kind"), [("approval", "approval"), ("background-tool", "background")])
def test_a_scan_shows_a_past_wait_as_the_daemon_does(cli, tmp_path, capture, kind):
    (run,) = scanned(cli, unpack(f"{capture}/end", tmp_path / "claw"))
    assert states(run) == ["waiting", "ended"]
    assert kind in next(each["summary"] for each in run["history"] if each["state"] == "waiting")


@pytest.mark.parametrize(("tool", "expected"), [("process", "waiting"), ("read", "stuck")])
def test_a_scan_tells_slow_polling_from_a_slow_loop(home, cli, tool, expected):
    claw = home("silent-model").show("end")
    claw.append(calls("a"), result("a", "running", status="running", sessionId="calm-otter"))
    for number in range(8):
        claw.t.now += 240
        claw.append(calls(f"p{number}", tool), result(f"p{number}", "nothing new"))
    claw.append(calls("b", "process"), result("b", "built", status="completed", sessionId="calm-otter"), says("Done."))
    claw.set_status("done")
    (run,) = scanned(cli, claw.path)
    assert (states(run)[0], run["state"], "stuck" in states(run)) == (expected, "ended", tool == "read")
