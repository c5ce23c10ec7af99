"""Runs of one task in one directory: when a check is repeated, and whose work it counts for."""

import pytest

from tests.tasks import OUT, RECOVER, RETRY, recovery
from watchd.engine import controls
from watchd.events import Event

TREES = OUT + "match: {workdir: /srv}\nwindow: 1m\n"
JUDGE = "outcome: [{judge: [grade]}]\nwindow: 1m\n"
COUNTED = "progress: {file: count}\nworkdir: /srv\nwindow: 1m\nstartup: 0s\n"


def test_a_failed_outcome_is_checked_ever_more_seldom_and_a_fix_by_hand_counts(timeline):
    t, times = timeline(OUT + "window: 1m"), []
    t.outcome = lambda: times.append(t.now - began) or ("pass" if t.now - began > 600 else "fail")
    began = t.now
    t.send("end")
    t.wait("40m")
    assert (times, t.results()) == ([0, 60, 120, 240, 480, 960], ["complete"])


@pytest.mark.parametrize(("status", "state"), [("ok", "false_success"), ("error", "failed")])
def test_a_later_run_supersedes_a_failure_and_does_not_put_it_right(timeline, status, state):
    t = timeline(OUT + "window: 1m")
    t.send("end", "monday", status=status)
    t.wait("10s")
    t.send("start", "tuesday")
    t.outcome = "pass"
    t.restart()
    t.wait("3m", "10s", lambda: t.send("tool", "tuesday", name="edit", args=t.now))
    assert (t.state("monday"), t.probed) == (state, ["outcome"])
    t.send("end", "tuesday")
    t.wait("1s")
    assert (t.results("monday"), t.trail("closed", "monday"), t.told()) == ([state], ["superseded"], [f"run.{state}"])


def test_the_work_of_a_run_that_was_already_going_does_not_count_either(timeline):
    t = timeline(OUT + "window: 1m")
    t.send("start", "honest")
    t.send("end", "liar")
    t.wait("10s")
    t.outcome = "pass"
    t.send("end", "honest")
    t.wait("5m")
    assert (t.state("liar"), t.trail("closed", "liar"), t.state("honest")) == ("false_success", [], "complete")


def test_a_run_in_another_directory_does_not_stop_the_checks(timeline):
    t = timeline(TREES)
    t.send("start", workdir="/srv/a")
    t.send("end")
    t.wait("10s")
    t.send("start", "r2", workdir="/srv/b")
    t.outcome = "pass"
    t.wait("1m")
    assert t.state() == "complete"


def test_a_check_that_was_under_way_when_another_run_began_does_not_count(timeline):
    t = timeline(OUT + "window: 1m")
    t.send("end")
    t.outcome = None
    t.wait("61s")
    t.send("start", "r2")
    t.outcome = "pass"
    t.wait("1s")
    assert t.state() == "false_success" and "another run has worked in the same directory" in t.view()["summary"]


def test_a_claim_that_is_checked_only_after_the_next_run_began_is_uncertain(timeline):
    t = timeline(OUT)
    t.outcome = "pass"
    steps = [("monday", "start", 900), ("monday", "end", 800), ("tuesday", "start", 300), ("tuesday", "end", 200)]
    t.ingest([Event(run=run, kind=kind, task="job", at=t.now - age) for run, kind, age in steps], followed=True)
    assert (t.results("monday"), t.results("tuesday")) == (["uncertain"], ["complete"])
    assert "may have done the work" in t.view("monday")["summary"]


def test_runs_that_follow_each_other_closely_each_complete(timeline):
    t = timeline(OUT)
    t.outcome = None
    for run in "abc":
        t.send("start", run)
        t.wait("1s")
        t.send("end", run)
        t.wait("1s")
    t.outcome = "pass"
    t.wait("1s")
    assert [t.state(run) for run in "abc"] == ["complete"] * 3


@pytest.mark.parametrize(("found", "state"), [("pass", "uncertain"), ("fail", "false_success")])
def test_what_appears_during_settle_may_be_the_next_runs(timeline, found, state):
    t = timeline(OUT + "settle: 30s")
    t.send("end")
    t.wait("5s")
    t.send("start", "r2")
    t.outcome = found
    t.wait("1m")
    assert t.results() == [state]


def test_the_end_of_a_process_that_claimed_long_ago_brings_no_new_check(timeline):
    t = timeline(OUT)
    t.send("claim")
    t.wait("5s")
    t.send("start", "r2")
    t.outcome = "pass"
    t.send("end")
    assert t.state() == "false_success"


def test_a_nudged_run_completes_in_a_busy_directory(timeline):
    t = timeline(RECOVER + OUT + recovery(false_success="{nudge: Go on.}"))
    assert t.send("claim") == ["Go on."]
    t.wait("5s")
    t.send("start", "r2")
    t.wait("5s")
    t.outcome = "pass"
    t.send("claim")
    assert t.state() == "complete"


@pytest.mark.parametrize(("found", "verbs"), [("pass", []), ("fail", ["start"])])
def test_an_action_goes_ahead_beside_another_run_unless_the_work_is_done_by_now(timeline, found, verbs):
    t = timeline(RECOVER + OUT + recovery(false_success=RETRY))
    t.send("end")
    t.wait("1s")
    t.send("start", "r2")
    t.outcome = found
    t.wait("5s")
    assert (t.verbs(), t.state()) == (verbs, "false_success")


def test_a_later_success_voids_an_approval_and_waits_for_a_running_action(timeline):
    t = timeline(RECOVER + OUT + recovery(false_success="{command: [wipe]}", failed=RETRY))
    t.send("end", "asking")
    t.send("end", "acting", status="error")
    t.wait("5s")
    t.send("start", "later")
    t.outcome = "pass"
    t.send("end", "later")
    t.wait("2s")
    assert (t.trail("approval", "asking"), t.verbs(), t.trail("closed", "acting")) == (
        ["requested", "void"],
        ["start"],
        [],
    )


class TestJudge:
    @pytest.fixture
    def t(self, timeline):
        t = timeline(JUDGE + "mode: recover\n" + recovery(false_success=RETRY))
        t.judged = True
        return t

    @pytest.mark.parametrize("found", ["fail", "error"])
    def test_it_is_asked_once_for_a_claim_however_often_that_is_reported(self, t, found):
        t.outcome = found
        t.do(controls.pause, on=True, reason=None, by="oncall")
        for kind in ("tool", "claim", "claim", "end"):
            t.send(kind, name="edit")
        t.wait("20m")
        assert t.probed == ["outcome"]

    def test_it_is_asked_again_after_an_action_and_not_before(self, t):
        t.send("end")
        t.wait("3m")
        assert (t.verbs(), t.probed) == (["start"], ["outcome"])
        t.outcome = "pass"
        t.finish()
        assert (t.state(), t.probed) == ("complete", ["outcome"] * 2)

    def test_it_is_asked_at_the_end_of_settle(self, t):
        t.reload(JUDGE + "settle: 30s")
        t.send("end")
        t.wait("29s")
        t.outcome = "pass"
        t.wait("1s")
        assert (t.state(), t.probed) == ("complete", ["outcome"])


def test_a_reload_orders_no_second_copy_of_a_check(timeline):
    t = timeline(OUT)
    t.outcome = None
    t.send("end")
    t.reload(OUT)
    t.outcome = "pass"
    t.wait("2s")
    assert (t.probed, t.state()) == (["outcome"], "complete")


def work(t, duration, run=None):
    """The count rises. If a run is named, it reports the steps."""

    def step():
        t.progress += 1
        if run:
            t.send("tool", run, name="edit", args=t.progress)

    t.wait(duration, "5s", step)


def test_hung_and_dead_runs_do_not_recover_on_the_progress_of_another(timeline):
    t = timeline(COUNTED)
    t.send("start", "hung", pid=1)
    t.send("start", "dead", pid=2)
    t.process("gone", 2, "dead")
    t.wait("70s")
    t.send("start", "next")
    work(t, "2m", "next")
    assert [t.state(run) for run in ("hung", "dead", "next")] == ["stuck", "unreachable", "working"]
    assert t.told() == ["run.unreachable", "run.stuck"] and "another run works there" in t.view("hung")["summary"]


def test_a_run_that_goes_in_circles_beside_a_busy_one_is_stuck(timeline):
    t = timeline(COUNTED)
    for _ in range(20):
        t.send("tool", "looping", name="login", args="x", result="denied")
        work(t, "5s", "busy")
    assert (t.state("looping"), t.state("busy")) == ("stuck", "working")


def test_runs_that_send_no_steps_are_uncertain_while_they_share_and_never_acted_on(timeline):
    t = timeline(COUNTED + "mode: recover\n" + recovery(stuck=RETRY))
    t.send("start", "a", pid=1)
    t.send("start", "b", pid=2)
    work(t, "3m")
    assert (t.states("a"), t.verbs()) == (["starting", "uncertain"], [])
    assert "another run works in the same directory" in t.view("a")["summary"]
    t.send("end", "b")
    work(t, "30s")
    assert t.state("a") == "working"


def test_a_step_that_is_reported_after_its_effect_was_read_still_counts(timeline):
    t = timeline(COUNTED)
    t.send("start", "other", pid=1)
    t.send("start", pid=2)
    for number in range(6):
        t.wait("26s")
        t.progress += 1
        t.wait("14s")
        t.send("tool", name="build", args=number)
    assert "stuck" not in t.states() and t.state() == "working"


def test_a_run_alone_gets_its_progress_without_steps_beside_one_that_died(timeline):
    t = timeline(COUNTED)
    t.send("start", "dead", pid=1)
    t.process("gone", 1, "dead")
    t.wait("5s")
    t.send("start", pid=2)
    work(t, "2m")
    assert (t.state(), t.state("dead")) == ("working", "unreachable")


@pytest.mark.parametrize("task", ["match: {workdir: /srv/repo}", "workdir: /srv/repo"])
def test_checks_follow_the_agent_into_a_worktree_and_out_again(timeline, task):
    t = timeline(OUT + task)
    t.outcome = None
    t.send("start", workdir="/srv/repo")
    for place in ("/srv/repo/.trees/fix", None):
        t.ingest([Event(run="r1", kind="worktree", workdir=place)])
        t.send("tool", name="edit")
        t.send("claim")
        t.outcome, (order,) = "pass", t._probes
        t.wait("1s")
        t.outcome = None
        assert str(order.directory) == (place or "/srv/repo")


def test_a_worktree_outside_the_tasks_directory_is_not_trusted(timeline):
    t = timeline(OUT + "match: {workdir: /srv/repo}")
    t.outcome = None
    t.send("start", workdir="/srv/repo")
    t.ingest([Event(run="r1", kind="worktree", workdir="/etc")])
    t.send("claim")
    assert t._probes[0].directory is None


@pytest.mark.parametrize(("host", "local", "says"), [("laptop", False, True), (None, False, True), (None, True, False)])
def test_a_verdict_says_where_it_was_checked_if_that_is_not_the_runs_host(timeline, host, local, says):
    t = timeline(OUT + "workdir: /srv")
    t.outcome = "pass"
    t.ingest([Event(run="r1", kind="start", task="job", host=host), Event(run="r1", kind="end")], local=local)
    assert ("It was checked on watchd-host" in t.view()["summary"]) == says


@pytest.mark.parametrize(("down", "state"), [("10m", "complete"), ("2h", "false_success")])
def test_a_scheduled_run_may_have_done_the_work_while_watchd_was_down(timeline, down, state):
    t = timeline(OUT + "window: 1m\nschedule: {cron: '@hourly'}")
    t.send("end")
    t.outcome = "pass"
    t.restart(down=down)
    t.wait("1m")
    assert t.state() == state


def test_after_a_restart_the_runs_that_came_meanwhile_are_heard_before_a_check(timeline):
    t = timeline(OUT + "window: 1m")
    t.send("end")
    t.outcome = "pass"
    t.restart(down="5m")
    t.wait("1s")
    t.send("start", "r2", at=t.now - 60)
    t.wait("10s")
    assert t.state() == "false_success"


def test_the_end_of_a_liar_brings_no_new_check_beside_a_run_that_was_already_going(timeline):
    t = timeline(OUT)
    t.send("start", "honest")
    t.send("claim", "liar")
    t.wait("10s")
    t.outcome = "pass"
    t.send("end", "honest")
    t.send("end", "liar")
    t.wait("10s")
    assert (t.results("liar"), t.results("honest")) == (["false_success"], ["complete"])


def test_the_work_of_another_runs_retry_does_not_count(timeline):
    t = timeline(RECOVER + OUT + recovery(failed=RETRY))
    t.send("end", "retried", status="error")
    t.wait("5s")
    t.send("end", "liar")
    t.wait("5s")
    t.outcome = "pass"
    t.finish()
    t.wait("5m")
    assert (t.results("liar"), t.results("retried")) == (["false_success"], ["complete"])


def test_an_action_that_ended_unseen_gets_no_credit_for_the_next_run(timeline):
    t = timeline(RECOVER + OUT + recovery(failed=RETRY))
    t.send("end", "monday", status="error")
    t.wait("5s")
    t.restart(down="24h")
    t.outcome = "pass"
    t.finish("unknown")
    t.send("start", "tuesday", at=t.now - 600)
    t.send("end", "tuesday", at=t.now - 300)
    t.wait("10s")
    assert ("complete" in t.states("monday"), t.state("tuesday")) == (False, "complete")


def test_progress_that_came_while_watchd_was_down_may_be_another_runs(timeline):
    t = timeline(COUNTED)
    t.send("tool", "hung", name="edit")
    t.wait("2m", "10s", lambda: t.send("heartbeat", "hung"))
    t.progress = 5
    t.restart(down="10m")
    t.wait("1s")
    t.send("start", "other", at=t.now - 300)
    t.send("end", "other", at=t.now - 200)
    t.wait("20s", "10s", lambda: t.send("heartbeat", "hung"))
    assert t.states("hung")[-1:] == ["stuck"] and t.trail("closed", "hung") == []


def test_a_silent_run_is_not_restarted_while_a_shared_directory_shows_progress(timeline):
    t = timeline("mode: recover\n" + COUNTED + "heartbeat: 30s\n" + recovery(unreachable=RETRY))

    def work():
        t.progress += 1
        t.send("tool", "busy", name="edit", args=t.now)

    t.send("tool", "silent", name="edit")
    t.wait("5m", "10s", work)
    assert (t.verbs(), t.told()) == ([], ["run.unreachable"])
    t.send("end", "busy")
    t.wait("3m")
    assert [order.run for order in t.orders] == ["silent"]


def test_a_failure_that_turned_uncertain_on_its_way_to_an_action_is_superseded_too(timeline):
    t = timeline(RECOVER + OUT + recovery(false_success=RETRY))
    t.send("end", "monday")
    t.outcome = "error"
    t.wait("10s")
    t.outcome = "pass"
    t.send("end", "tuesday")
    t.wait("2s")
    assert (t.state("monday"), t.trail("closed", "monday")) == ("uncertain", ["superseded"])


def test_the_end_of_a_liar_that_is_heard_together_with_the_next_run_gets_no_credit_for_it(timeline):
    t = timeline(OUT)
    t.send("claim", "liar")
    t.outcome = "pass"
    t.restart(down="1m")
    steps = [("liar", "end", 10), ("next", "start", 50), ("next", "end", 20)]
    t.ingest([Event(run=run, kind=kind, task="job", at=t.now - age) for run, kind, age in steps])
    t.wait("10s")
    assert (t.results("liar"), t.results("next")) == (["false_success"], ["complete"])


def test_work_that_comes_in_between_a_claim_and_the_end_counts_at_once(timeline):
    t = timeline(OUT)
    t.send("claim")
    t.wait("5s")
    t.outcome = "pass"
    t.send("end")
    assert t.results() == ["complete"]


def test_a_check_that_comes_long_after_settle_may_see_the_work_of_an_older_run(timeline):
    t = timeline(OUT + "settle: 30s")
    t.send("start", "honest")
    t.send("end", "liar")
    t.outcome = "pass"
    t.restart(down="10m")
    t.wait("10s")
    assert t.results("liar") == ["uncertain"]


def test_a_restart_does_not_forget_a_run_that_has_just_left_for_a_worktree(timeline):
    t = timeline(COUNTED)
    t.send("tool", "hung", name="edit")
    t.wait("2m", "10s", lambda: t.send("heartbeat", "hung"))
    t.send("start", "other", workdir="/srv")
    t.progress = 5
    t.ingest([Event(run="other", kind="worktree", workdir="/srv/tree")])
    t.restart()
    t.wait("20s", "10s", lambda: t.send("heartbeat", "hung"))
    assert t.states("hung")[-1:] == ["stuck"] and t.trail("closed", "hung") == []


def test_a_sender_whose_clock_is_behind_is_not_taken_for_an_earlier_run(timeline):
    t = timeline(OUT)
    t.outcome = "pass"
    t.send("start", at=t.now - 5 * 3600)
    t.send("start", "r2")
    t.wait("30s")
    t.send("end", at=t.now - 5 * 3600)
    assert [(each["state"], each["ended_at"]) for each in t.view()["results"]] == [
        ("complete", "2027-01-15T08:00:30.000Z")
    ]


def test_a_run_whose_action_outlasted_watchd_is_not_probed_before_the_other_runs_are_heard(timeline):
    t = timeline("mode: recover\n" + COUNTED + recovery(stuck=RETRY))
    t.send("tool", "hung", name="edit")
    t.wait("2m", "10s", lambda: t.send("heartbeat", "hung"))
    t.progress = 5
    t.restart(down="5m")
    t.send("start", "other", at=t.now - 200)
    t.wait("20s", "10s", lambda: t.send("heartbeat", "hung"))
    assert (t.verbs(), t.state("hung")) == (["start", "adopt"], "stuck")


def test_an_edit_of_the_outcome_gives_a_failed_retry_no_credit_for_its_neighbour(timeline):
    task = RECOVER + recovery(unreachable=RETRY)
    t = timeline(task + OUT)
    t.send("start", "honest")
    t.send("start", pid=42)
    t.process("gone")
    t.wait("5s")
    t.finish()
    t.outcome = "pass"
    t.reload(task + "outcome: [{file: other.md}]")
    t.wait("10s")
    assert (t.verbs(), t.state()) == (["start"], "unreachable")
