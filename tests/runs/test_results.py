"""A finished turn's result is its own: later turns, other runs and reloads leave it alone."""

import pytest

from tests.tasks import OUT, RECOVER, RETRY, recovery
from watchd.engine import controls

NUDGE = RECOVER + OUT + recovery(false_success="{nudge: Go on.}")


def test_each_turn_has_a_result_with_its_own_times_cost_and_actions(timeline):
    t = timeline(NUDGE)
    t.send("start", host="build-3")
    t.send("turn")
    t.send("usage", cost_usd=0.25)
    t.wait("10s")
    assert t.send("claim") == ["Go on."]
    t.send("tool", name="write")
    t.wait("5s")
    t.outcome = "pass"
    t.send("claim")
    t.wait("5s")
    t.send("turn")
    t.send("usage", cost_usd=1)
    t.outcome = "fail"
    t.send("end", status="error")
    first, second = t.view()["results"]
    assert first == {
        "run": "r1",
        "task": "job",
        "host": "build-3",
        "runtime": "native",
        "began_at": "2027-01-15T08:00:00.000Z",
        "ended_at": "2027-01-15T08:00:15.000Z",
        "state": "complete",
        "reason": "outcome_passed",
        "summary": "The outcome check passed. It was checked on watchd-host, which is not the run's host.",
        "cost_usd": 0.25,
        "actions": ["nudge"],
        "recovered": 1,
        "cost_estimated": False,
        "unpriced_calls": 0,
    }
    assert (second["state"], second["cost_usd"], second["actions"]) == ("failed", 1, [])


def test_a_later_turn_that_completes_leaves_the_earlier_failure(timeline):
    t = timeline(OUT)
    t.send("turn")
    t.send("claim")
    t.wait("1s")
    t.send("turn")
    t.outcome = "pass"
    t.send("claim")
    t.restart()
    assert t.results() == ["false_success", "complete"]


def test_a_turn_that_gives_way_before_its_check_is_uncertain_and_an_empty_one_has_no_result(timeline):
    t = timeline(OUT)
    t.outcome = None
    for kind in ("turn", "turn", "claim", "turn", "tool", "turn"):
        t.wait("1s")
        t.send(kind, name="edit")
    assert [(each["state"], each["reason"]) for each in t.view()["results"]] == [
        ("uncertain", "not_checked"),
        ("ended", "unfinished"),
    ]


def test_a_run_that_never_stops_gets_its_result_when_it_closes(timeline):
    t = timeline("heartbeat: 10s\nstartup: 0s\nexpire: 1m")
    t.send("start")
    t.wait("30s")
    assert (t.state(), t.results()) == ("unreachable", [])
    t.wait("1m")
    assert t.results() == ["unreachable"]


CHANGES = {
    "renamed": (OUT, "other"),
    "outcome removed": ("window: 1m", "job"),
    "outcome edited": ("outcome: [{file: /else.md}]", "job"),
    "moved": (OUT + "workdir: /elsewhere", "job"),
    "settle added": (OUT + "settle: 1h", "job"),
    "match added": (OUT + "match: {host: nowhere}", "job"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("found", "state"), [("fail", "false_success"), ("pass", "complete"), ("error", "uncertain")])
def test_no_reload_changes_a_result(timeline, change, found, state):
    t = timeline(OUT + "window: 1m")
    t.outcome = found
    t.send("claim")
    before, told = t.view()["results"], t.told()
    same_check = change in ("settle added", "match added")  # then the run's own evidence still counts
    if not same_check:
        t.outcome = "fail" if found == "pass" else "pass"
    t.reload(CHANGES[change][0], name=CHANGES[change][1])
    t.wait("20m")
    t.send("heartbeat" if same_check else "end")
    t.restart()
    assert (t.states()[-1], t.view()["task"], t.view()["results"], t.told()) == (state, "job", before, told)
    assert bool(t.view()["incident"]) == (state != "complete")


def test_an_outcome_that_is_added_applies_from_the_next_turn(timeline):
    t = timeline()
    t.send("claim")
    t.reload(NUDGE)
    t.send("end")
    t.wait("10s")
    assert (t.states(), t.probed, t.told()) == (["ended"], [], [])
    t.send("turn")
    assert (t.send("claim"), t.results()) == (["Go on."], ["ended", "false_success"])


def test_a_start_that_comes_after_the_end_and_names_the_directory_has_the_run_checked(timeline):
    t = timeline(OUT + "match: {workdir: /srv}")
    t.send("end", task=None, at=t.now)
    t.send("start", task=None, workdir="/srv/a", at=t.now - 5)
    assert t.results() == ["false_success"]


def night(t, *kinds, **start):
    t.wait("1s")
    for kind in kinds:
        t.send(kind, name="edit", **start if kind == "start" else {})


@pytest.mark.parametrize(
    "kinds", [("start", "end"), ("start", "tool", "end"), ("start", "claim"), ("tool", "end"), ("end",)]
)
@pytest.mark.parametrize("between", ["open", "expired", "closed"])
def test_a_job_with_a_fixed_id_is_judged_afresh_each_night(timeline, kinds, between):
    t = timeline(OUT + "window: 1m\nexpire: " + ("5m" if between == "expired" else "2d"))
    t.outcome = "pass"
    night(t, *kinds)
    if between == "closed":
        t.do(controls.close_run, "r1", "oncall")
    t.wait("6m")
    t.outcome = "fail"
    night(t, *kinds)
    assert (t.results(), t.view()["closed"], t.told()) == (["complete", "false_success"], False, ["run.false_success"])


def test_a_new_execution_has_its_own_start_directory_and_process(timeline):
    t = timeline(OUT + "match: {workdir: /srv}")
    night(t, "start", workdir="/srv/monday", pid=42)
    t.process("gone")
    t.wait("1m")
    t.outcome = None
    night(t, "start", "end", workdir="/srv/tuesday", pid=43, new_turn=True)
    (order,) = t._probes
    assert (str(order.directory), order.since, order.started_at) == ("/srv/tuesday", t.now, t.now)
    assert (t.results(), list(t.open_runs["r1"].liveness.processes)) == (["unreachable"], [43])


def test_a_start_is_no_new_turn_if_it_is_late_or_the_agent_is_still_there(timeline):
    t = timeline(OUT)
    t.outcome = "pass"
    t.send("start", pid=42)
    t.wait("5s")
    t.send("claim", at=t.now)
    t.wait("5s")
    t.send("start", pid=43)
    t.send("end", at=t.now)
    t.send("start", at=t.now - 9, new_turn=True)
    assert (t.state(), t.results()) == ("complete", ["complete"])


def test_tonights_success_supersedes_last_nights_incident(timeline):
    t = timeline(OUT)
    night(t, "start", "end")
    t.wait("1m")
    t.outcome = "pass"
    night(t, "start", "end")
    assert (t.results(), t.trail("closed"), t.told()) == (
        ["false_success", "complete"],
        ["superseded"],
        ["run.false_success"],
    )


def test_a_job_that_an_action_restarts_gets_no_new_attempt_but_the_next_night_does(timeline):
    t = timeline(RECOVER + OUT + recovery(false_success=RETRY))
    night(t, "start", "end")
    t.wait("5s")
    t.finish()
    for _ in range(3):
        night(t, "start", "end")
        t.wait("10s")
    assert t.verbs() == ["start"]
    t.wait("5m")
    night(t, "start", "end")
    t.wait("5s")
    assert t.verbs() == ["start", "start"]


def test_a_restarted_job_that_watchd_hears_of_late_gets_no_new_attempt(timeline):
    t = timeline(RECOVER + recovery(failed=RETRY))
    t.send("end", status="error")
    t.wait("5s")
    t.finish()
    restarted_at = t.now + 2
    t.restart(down="30m")
    t.send("start", at=restarted_at)
    t.send("end", status="error", at=restarted_at + 5)
    t.wait("1m")
    assert (t.verbs(), t.results()) == (["start"], ["failed", "failed"])


def test_after_a_restart_last_nights_action_waits_for_news_of_tonights_run(timeline):
    t = timeline(RECOVER + recovery(failed=RETRY))
    t.send("end", status="error")
    t.restart(down="24h")
    t.wait("1s")
    t.send("start", at=t.now - 5)
    t.wait("30s")
    assert (t.verbs(), t.results()) == ([], ["failed"])


def test_results_go_when_they_have_been_kept_long_enough(timeline):
    t = timeline(more="retention: 1d\nkeep_results: 1d")
    t.send("end")
    t.restart(down="2d")
    while t.do(controls.sweep):
        pass
    assert t.results() == []


def test_a_night_in_which_the_job_only_started_leaves_nothing_to_the_next(timeline):
    t = timeline(OUT)
    t.outcome = None
    t.send("start", new_turn=True)
    t.wait("1m")
    t.send("start", new_turn=True)
    t.send("end")
    assert t._probes[0].since == t.now


@pytest.mark.parametrize("kind", ["start", "turn"])
def test_an_execution_whose_beginning_is_heard_after_its_first_step_is_dated_from_that_beginning(timeline, kind):
    t = timeline(OUT + "window: 1m")
    t.outcome = "pass"
    t.send("end")
    t.wait("5m")
    t.outcome = None
    t.send("tool", name="edit", at=t.now)
    t.send(kind, at=t.now - 30)
    t.send("end", at=t.now)
    assert t._probes[0].since == t.now - 30
