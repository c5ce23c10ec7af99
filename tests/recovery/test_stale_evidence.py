"""Nothing is done, undone or called complete on evidence that has aged."""

import json

import pytest

from tests.tasks import OUT, RECOVER, RETRY, UNDOABLE, beat, recovery
from watchd.engine import controls


@pytest.mark.parametrize("hold", ["pause", "restart"])
def test_a_held_retry_looks_at_the_outcome_again_before_it_runs(timeline, hold):
    t = timeline("mode: recover\n" + OUT + recovery(failed=RETRY))
    if hold == "pause":
        t.do(controls.pause, on=True, reason=None, by="oncall")
    t.send("end", status="error")
    t.wait("5m" if hold == "pause" else "1s")
    t.outcome = "pass"  # the operator has published by hand
    if hold == "pause":
        t.do(controls.pause, on=False, reason=None, by="oncall")
    else:
        t.restart(down="10m")
    t.wait("5s")
    assert t.verbs() == []


def test_an_edited_outcome_does_not_rerun_work_that_was_complete(timeline):
    task = RECOVER + recovery(false_success=RETRY)
    t = timeline(task + OUT)
    t.outcome = "pass"
    t.send("end", status="ok")
    assert t.state() == "complete"
    t.outcome = "fail"  # the result has since been moved on, or the new predicate is for later runs
    t.restart(task + "outcome: [{file: /out.md, contains: '# '}]", down="6h")
    t.wait("10s")
    assert (t.verbs(), t.told()) == ([], [])


def test_blind_time_does_not_fail_a_command_and_undo_it(timeline):
    t = timeline(RECOVER + recovery(stuck=UNDOABLE))
    t.send("progress", value=1)
    beat(t, "130s")
    t.finish()
    t.wait("2s")
    t.restart(down="5m")  # the agent's progress events found nobody listening
    assert (t.verbs(), t.notices("incident.escalated")) == (["start"], [])


def test_a_run_that_goes_on_after_a_retry_is_not_complete_for_ever(timeline):
    t = timeline(RECOVER + OUT + recovery(unreachable=RETRY))
    t.send("start", pid=42)
    t.process("gone")
    t.wait("3s")
    t.outcome = "pass"
    t.finish()
    assert t.state() == "complete"
    t.send("start", pid=43)  # the restarted agent goes on, breaks the result, loops, and dies
    t.outcome = "fail"
    t.repeat("10m")
    t.process("gone", pid=43)
    assert t.state() != "complete"


def test_a_check_from_before_the_run_reopened_does_not_complete_a_retry(timeline):
    t = timeline(RECOVER + OUT + recovery(unreachable=RETRY))
    t.send("start", pid=42)
    t.outcome = None
    t.send("claim")
    t.wait("1s")
    t.send("tool", name="edit", args=1)  # while the slow check runs
    t.outcome = "pass"
    t.wait("1s")
    t.outcome = "fail"
    t.send("tool", name="rm", args=2)
    t.process("gone")
    t.wait("3s")
    t.finish()
    t.wait("5m")
    assert t.state() != "complete", t.probed


def test_old_runs_in_a_followed_file_are_not_retried(timeline, tmp_path):
    t = timeline(RECOVER + OUT + recovery(failed=RETRY), "sources: {native: {files: [agent.ndjson]}}")
    old = {"run": "last-month", "task": "job", "kind": "end", "status": "error", "at": t.now - 30 * 86400}
    (tmp_path / "agent.ndjson").write_text(json.dumps(old) + "\n")
    adapter = t.adapters["native"]
    t.look(adapter, adapter.poll({}, t.now))
    t.wait("5s")
    assert (t.verbs(), t.told()) == ([], [])


def test_a_tool_result_lost_in_a_restart_does_not_get_a_progressing_run_nudged(timeline):
    t = timeline(RECOVER + "tool_timeout: 4m\n" + recovery(stuck="{nudge: hello}"))
    t.send("tool_start", name="build", call="a")
    t.restart(down="5s")
    t.wait("5m", "10s", lambda: (t.send("tool", name="edit", args=t.now), t.send("progress", value=t.now)))
    assert (t.nudges, t.told()) == ([], [])


def test_an_outcome_that_is_edited_during_the_check_is_reported_but_not_acted_on(timeline):
    t = timeline(RECOVER + "outcome: [{file: /draft.md}]")
    t.outcome = None
    t.send("end", status="ok")
    t.outcome = "fail"
    t.restart(RECOVER + OUT + recovery(false_success=RETRY))
    t.wait("10s")
    assert (t.state(), t.verbs(), t.trail("decision")) == ("false_success", [], ["old_news"])
