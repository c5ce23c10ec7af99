"""What lets a team leave recovery on: the daily cap, nudges for loops, and notices that say what comes next."""

import pytest

from tests.tasks import OUT, RECOVER, RETRY, recovery
from watchd.errors import BadInputError

LOOP = "mode: recover\nwindow: 15m\n" + recovery(repeating='{nudge: "Stop {step}."}', false_success="{nudge: Go on.}")


def nudged_runs(t, *, helps):
    for run in map(str, range(8)):
        t.outcome = "fail"
        t.send("claim", run)
        t.wait("6s")
        t.collect(run)
        t.outcome = "pass" if helps else "fail"
        t.send("claim", run)
        t.wait("11m")
    return len(t.nudges)


@pytest.mark.parametrize(("written", "helps", "nudges"), [({}, True, 8), ({}, False, 5), ({"max_per_day": 5}, True, 5)])
def test_nudges_that_worked_count_only_toward_a_daily_cap_that_is_written(timeline, written, helps, nudges):
    t = timeline("mode: recover\n" + OUT + recovery(false_success="{nudge: Go on.}", **written))
    assert nudged_runs(t, helps=helps) == nudges


def test_a_daily_cap_under_defaults_is_a_written_one(timeline):
    t = timeline(
        "mode: recover\n" + OUT + recovery(false_success="{nudge: Go on.}"), "defaults: {recovery: {max_per_day: 5}}"
    )
    assert nudged_runs(t, helps=True) == 5


def test_a_loop_is_nudged_at_once_and_resolves_when_it_ends(timeline):
    t = timeline(LOOP)
    t.repeat("90s")
    assert t.nudges == ["Stop the same login call."]
    (notice,) = t.notices()
    assert notice["type"] == "alert.repeating" and "watchd is about to nudge it" in notice["text"]
    for number in range(5):
        t.send("tool", name="edit", args=number)
    assert (t.trail("closed"), t.told()[-1], t.states()) == (["resolved"], "incident.resolved", ["working"])


def test_the_nudge_for_a_loop_spends_the_turns_attempt(timeline):
    t = timeline(OUT + LOOP)
    t.repeat("90s")
    for number in range(5):
        t.send("tool", name="edit", args=number)
    assert (t.send("claim"), t.trail("decision")[-1]) == ([], "attempts_spent")


def test_a_loop_that_goes_on_escalates_and_is_neither_nudged_again_nor_halted(timeline):
    t = timeline(LOOP)
    t.repeat("20m")
    (escalation,) = t.notices("incident.escalated")
    assert len(t.nudges) == 1 and "It is repeating the same login call." in escalation["text"]


def test_a_loop_that_is_stuck_before_it_is_noticed_gets_the_nudge_too(timeline):
    t = timeline(LOOP.replace("15m", "30s"))
    t.repeat("90s")
    assert t.nudges == ["Stop the same login call."]


def test_no_loop_is_nudged_while_the_run_waits_or_in_notify_mode(timeline):
    t = timeline(LOOP.replace("recover\n", "notify\n", 1))
    t.repeat("90s")
    assert (t.nudges, t.told()) == ([], ["alert.repeating"])
    t.send("wait")
    t.reload(LOOP)
    t.repeat("1m")
    assert t.nudges == []


@pytest.mark.parametrize("word", ["true", "True", "yes"])
def test_nudge_true_uses_watchds_own_wording(timeline, word):
    t = timeline(RECOVER + OUT + recovery(false_success=f"{{nudge: {word}}}"))
    assert t.send("claim")[0].startswith("The work is not done yet: out.md does not exist. Finish it.")


@pytest.mark.parametrize(
    ("keys", "says"), [({"stuck": "{nudge: false}"}, "remove `stuck`"), ({"repeating": RETRY}, "can only be nudged")]
)
def test_a_slip_in_these_keys_names_the_fix(timeline, keys, says):
    with pytest.raises(BadInputError, match=says):
        timeline(recovery(**keys))


@pytest.mark.parametrize(
    ("action", "why"),
    [
        (RETRY, "the task has no `progress`"),
        ("{command: [wipe]}", "not marked `reversible`"),
        ('{http: "http://127.0.0.1:9/"}', "a request cannot be undone"),
    ],
)
def test_each_notice_of_an_action_that_needs_approval_says_so_and_why(timeline, action, why):
    t = timeline(RECOVER + recovery(stuck=action))
    t.repeat("3m")
    (stuck,), (request,) = t.notices("run.stuck"), t.notices("approval.requested")
    assert "ask for approval" in stuck["text"] and why in stuck["text"] and why in request["text"]
