"""The brake comes on for new failures among the runs that were live, and releases nothing that has gone stale."""

import pytest

from tests.tasks import OUT, RETRY, recovery
from watchd.engine import controls, queries
from watchd.events import Event

TASK = "mode: recover\nescalate_to: lead\n" + recovery(failed=RETRY, false_success=RETRY, max_per_day=100)


def start(t, names):
    for name in names:
        t.send("start", name)


def fail(t, names, pause=0):
    for name in names:
        t.send("end", name, status="error")
        t.wait(pause)


def is_on(t):
    return t.read(queries.status)["braked"]


def acted_on(t):
    return sorted(order.run for order in t.orders)


def test_runs_that_finished_before_the_outage_do_not_count(timeline):
    t = timeline(TASK)
    for number in range(30):
        t.send("end", f"done{number}")
    t.wait("1s")
    start(t, "abcdef")
    fail(t, "abcdef")
    t.restart()
    t.wait("1m")
    assert (is_on(t), t.verbs(), len(t.notices("brake.on"))) == (True, [], 1)
    assert t.notices("brake.on")[0]["summary"].startswith("5 runs have become failed since")


def test_runs_that_finish_well_between_the_failures_count(timeline):
    t = timeline(TASK)
    for name in "abcde":
        fail(t, name, pause=10)
        t.send("end", f"{name}1")
        t.send("end", f"{name}2")
        t.send("end", f"{name}3")
    assert (is_on(t), acted_on(t)) == (False, list("abcde"))


def test_one_stray_failure_does_not_hide_a_later_outage(timeline):
    t = timeline(TASK)
    fail(t, ["stray"], pause=10)
    for number in range(30):
        t.send("end", f"done{number}")
    t.wait("10s")
    fail(t, "abcde")
    t.wait("10s")
    assert acted_on(t) == ["stray"]


@pytest.mark.parametrize(("within", "braked"), [("", False), ("brake: {within: 1h}", True)])
def test_only_failures_within_the_span_count(timeline, within, braked):
    t = timeline(TASK, within)
    fail(t, "abcde", pause=180)
    assert is_on(t) == braked


def test_failures_that_are_read_from_an_old_file_are_no_outage(timeline):
    t = timeline(TASK)
    t.ingest([Event(run=name, kind="end", status="error", at=t.now - 7200) for name in "abcde"], followed=True)
    assert not is_on(t)


@pytest.mark.parametrize(("many", "one"), [("error", "ok"), ("ok", "error")])
def test_each_group_holds_only_its_own_actions(timeline, many, one):
    t = timeline(OUT + TASK)
    for name in "abcde":
        t.send("end", name, status=many)
    t.send("end", "other", status=one)
    t.wait("10s")
    assert (is_on(t), acted_on(t)) == (True, ["other"])


@pytest.mark.parametrize("how", ["recovers", "is closed"])
def test_held_actions_go_ahead_when_a_run(timeline, how):
    t = timeline(TASK)
    fail(t, "abcde")
    t.wait("1m")
    if how == "recovers":
        t.send("tool", "a", name="edit")
    else:
        t.do(controls.close_run, "a", "oncall")
    t.wait("2s")
    assert (is_on(t), acted_on(t)) == (False, list("bcde"))


def test_new_runs_that_have_only_begun_do_not_lift_it(timeline):
    t = timeline(TASK)
    fail(t, "abcde")
    start(t, [f"new{number}" for number in range(20)])
    t.wait("1m")
    assert (is_on(t), t.verbs()) == (True, [])


@pytest.mark.parametrize("expire", ["1d", "2m"])
@pytest.mark.parametrize("restart", [False, True])
def test_failures_that_only_grow_old_or_expire_go_to_their_owners(timeline, expire, restart):
    t = timeline(f"expire: {expire}\n{TASK}")
    fail(t, "abcde", pause=1.5)
    t.wait("1m")
    if restart:
        t.restart(down="20m")
    t.wait("11m")
    assert (is_on(t), t.verbs(), len(t.notices("brake.on"))) == (False, [], 1)
    escalated = {(each["run"], each["owner"], each["escalation"]) for each in t.notices("incident.escalated")}
    assert escalated >= {(name, "lead", "outage") for name in "bcde"}
    assert t.trail("decision", "e") == ["braked", "outage"]
    fail(t, ["next"], pause=5)
    assert acted_on(t) == ["next"]


def test_a_pause_that_outlasts_the_outage_releases_nothing(timeline):
    t = timeline(TASK)
    t.do(controls.pause, on=True, reason=None, by="oncall")
    fail(t, "abcde")
    t.wait("11m")
    t.do(controls.pause, on=False, reason=None, by="oncall")
    t.wait("10s")
    assert (t.verbs(), len(t.notices("incident.escalated"))) == ([], 5)


def test_an_older_failure_that_the_brake_held_is_not_released_either(timeline):
    t = timeline(TASK)
    t.do(controls.pause, on=True, reason=None, by="oncall")
    fail(t, ["older"], pause="11m")
    fail(t, "abcde")
    t.do(controls.pause, on=False, reason=None, by="oncall")
    t.wait("11m")
    assert (t.verbs(), t.trail("decision", "older")) == ([], ["paused", "braked", "outage"])


def test_a_later_success_supersedes_every_held_failure_and_releases_none(timeline):
    t = timeline(TASK + OUT)
    fail(t, "abcdef", pause=1)
    t.wait("1m")
    t.outcome = "pass"
    t.send("end", "next")
    t.wait("1m")
    assert (t.verbs(), [t.trail("closed", name) for name in "abcdef"]) == ([], [["superseded"]] * 6)


def test_an_outage_that_slow_checks_bring_to_light_bit_by_bit_gets_no_action(timeline):
    t = timeline(TASK + OUT)
    t.outcome = None
    fail(t, "abcde")
    for _ in range(4):
        t.report(t.result_of(t._probes.pop(0), "fail"))
        t.wait("5s")
    assert [order.run for order in t._probes] == ["e"]  # none has been looked at again for its action
    t.outcome = "fail"
    t.wait("1m")
    assert (t.verbs(), t.trail("decision", "a")) == ([], ["gathering", "braked"])
