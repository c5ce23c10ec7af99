from unittest.mock import Mock

import pytest

from watchd.engine import controls
from watchd.engine.engine import Engine
from watchd.errors import StoreError

RETRY = """
mode: recover
window: 1m
outcome: [{file: /out.md}]
recovery:
  max_duration: 5m
  failed: {command: [retry, "{run}"], reversible: true, undo: [revert]}
"""


@pytest.fixture
def retrying(timeline):
    t = timeline(RETRY)
    t.send("end", status="error")
    t.wait("3s")
    assert t.verbs() == ["start"]
    return t


def test_a_retry_resolves_when_the_outcome_passes(retrying):
    t = retrying
    t.outcome = "pass"
    t.finish()
    assert (t.state(), t.verbs(), t.told()) == ("complete", ["start"], ["run.failed", "incident.resolved"])


@pytest.mark.parametrize("result", ["done", "failed"])
def test_the_undo_runs_once_after_the_failed_recheck_and_the_escalation_says_how_it_went(retrying, result):
    t = retrying
    t.outcome = None
    t.finish(result)
    t.wait("10s")
    assert t.verbs() == ["start"]
    t.outcome = "fail"
    t.wait("1s")
    t.finish("failed", "exit 7")
    t.wait("5m")
    assert (t.verbs(), t.orders[1].work.undo, t.state()) == (["start", "undo"], ["revert"], "failed")
    (escalation,) = t.notices("incident.escalated")
    assert "The undo failed (exit 7)" in escalation["text"]


def test_settle_gives_a_retry_time_before_it_is_undone(timeline):
    t = timeline(RETRY + "settle: 30s")
    t.send("end", status="error")
    t.wait("35s")
    t.finish()
    t.wait("20s")
    t.outcome = "pass"
    t.wait("20s")
    assert (t.state(), t.verbs()) == ("complete", ["start"])


@pytest.mark.parametrize("why", ["not_shown_to_fail", "paused", "action_changed"])
def test_the_undo_is_withheld(retrying, why):
    t = retrying
    t.outcome = None
    t.finish()
    if why == "paused":
        t.do(controls.pause, on=True, reason=None, by="oncall")
    if why == "action_changed":
        t.restart(RETRY.replace("revert", "destroy"))
    t.outcome = "error" if why == "not_shown_to_fail" else "fail"
    t.wait("5s")
    assert (t.verbs(), t.trail("undo"), len(t.notices("incident.escalated"))) == (["start"], [why], 1)


@pytest.mark.parametrize("limit", ["time_limit", "cost_limit"])
def test_a_command_past_a_limit_is_stopped(retrying, limit):
    t = retrying
    if limit == "cost_limit":
        t.send("usage", cost_usd=1.5)
        t.send("usage", run="child", retry_of="r1", cost_usd=1.5)
        t.send("end", run="child", status="cancelled")
    else:
        t.wait("5m")
    assert t.verbs() == ["start", "stop"]
    t.finish("stopped")
    t.finish()
    assert (t.verbs()[2:], t.notices("incident.escalated")[0]["escalation"]) == (["undo"], limit)


@pytest.mark.parametrize(("outcome", "news"), [("pass", "incident.resolved"), ("fail", "incident.escalated")])
def test_after_a_crash_the_recheck_decides_and_nothing_is_repeated_or_undone(retrying, outcome, news):
    t = retrying
    t.restart(down="3s")
    t.outcome = outcome
    t.finish("unknown")
    t.wait("10m")
    assert (t.verbs(), t.told()) == (["start", "adopt"], ["run.failed", news])


def test_a_deadline_survives_a_restart(retrying):
    retrying.restart(down="6m")
    assert retrying.verbs() == ["start", "adopt", "stop"]


def test_an_action_whose_intent_did_not_commit_is_not_performed(timeline, monkeypatch):
    t = timeline(RETRY)
    t.send("end", status="error")
    t.wait("1s")

    def disk_full():
        raise StoreError("disk full")

    with monkeypatch.context() as patch:
        patch.setattr(t.store._db, "commit", disk_full)
        with pytest.raises(StoreError):
            t.wait("3s")
    assert t.verbs() == []
    t.wait("10s")
    assert (t.verbs(), t.told()) == (["start"], ["run.failed"])


def test_a_reload_that_did_not_commit_lifts_no_approval(timeline, monkeypatch):
    t = timeline(RETRY)
    lenient = t.config
    t.restart(RETRY.replace("reversible: true", "reversible: false"))
    with monkeypatch.context() as patch:
        patch.setattr(t.store._db, "commit", Mock(side_effect=StoreError("disk full")))
        with pytest.raises(StoreError):
            t.do(Engine.reconfigure, lenient)
    t.send("end", status="error")
    t.wait("10s")
    assert (t.verbs(), t.told()[-1]) == ([], "approval.requested")


def test_a_retry_is_never_retried(retrying):
    t = retrying
    assert t.orders[0].work.env["WATCHD_RETRY_OF"] == "r1"
    t.send("turn", run="child", retry_of="r1")
    t.finish()
    t.send("turn", run="child")
    t.wait("10s")
    assert t.verbs() == ["start"]  # no undo while the retry works
    t.send("end", run="child", status="error")
    t.wait("10s")
    assert (t.verbs(), t.trail("decision", "child")) == (["start", "undo"], ["attempts_spent"])


def test_a_retry_that_reports_as_the_same_run_refills_no_attempt(retrying):
    t = retrying
    t.send("turn")
    t.send("end", status="error")
    t.finish("failed")
    t.finish()
    t.wait("5m")
    assert t.verbs() == ["start", "undo"]


def test_a_restarted_agents_new_run_takes_over_from_the_dead_one(timeline):
    t = timeline("mode: recover\nrecovery: {unreachable: {command: [restart], reversible: true}}")
    t.send("start", pid=42)
    t.process("gone")
    t.wait("3s")
    t.finish()
    t.send("tool", run="child", retry_of="r1", name="edit", args=1)
    assert (t.view()["closed"], t.told()) == (True, ["run.unreachable", "incident.resolved"])


def test_without_an_outcome_the_recheck_takes_a_window(timeline):
    t = timeline("mode: recover\nwindow: 1m\nrecovery: {unreachable: {command: [restart], reversible: true}}")
    t.send("start", pid=42)
    t.process("gone")
    t.wait("3s")
    t.finish()
    t.wait("55s")
    assert t.told() == ["run.unreachable"]
    t.wait("10s")
    assert t.told() == ["run.unreachable", "incident.escalated"]


@pytest.mark.parametrize(
    ("run", "arguments"), [("a b; rm -rf $HOME {task}", ["a b; rm -rf $HOME {task}"]), ("--force", None)]
)
def test_a_placeholder_is_one_argument_and_never_an_option(timeline, run, arguments):
    t = timeline(RETRY)
    t.send("end", run=run, status="error")
    t.wait("3s")
    assert [order.work.command[1:] for order in t.orders] == ([arguments] if arguments else [])
    assert arguments or t.trail("decision", run) == ["unsafe_argument"]


def test_closing_a_run_stops_its_command(retrying):
    t = retrying
    t.do(controls.close_run, "r1", "oncall")
    t.finish("stopped")
    assert (t.verbs(), t.view()["incidents"][0]["resolution"]) == (["start", "stop"], "closed")
