"""What the daemon makes of a worker that it does not hear."""

import pytest

from tests.workers.remote import Remote
from tests.workers.test_two_configs import CHECK, RETRY, fail
from watchd.engine import queries


def listed(t):
    return [(each["name"], each["state"]) for each in t.read(queries.status)["workers"]]


def test_its_runs_are_uncertain_with_one_notice_and_its_evidence_counts_later(timeline):
    worker = Remote(t := timeline("heartbeat: 10s\nstartup: 0s\nwindow: 30s"), CHECK)
    for run in ("r1", "r2"):
        worker.send("start", run, workdir=f"/srv/{run}")
    worker.connected, worker.outcome = False, "pass"
    t.wait("8s")
    assert listed(t) == [("ci", "away")]
    t.wait("10m")
    worker.send("claim")
    assert t.verdict("r1") == t.verdict("r2") == ("uncertain", "worker_gone")
    assert (t.told(), listed(t)) == (["worker.gone"], [("ci", "gone")])
    worker.connected = True
    worker.wait("4s")
    assert (t.states("r1")[-1], t.states("r2")) == ("complete", ["starting", "uncertain", "starting"])
    assert (t.told(), listed(t)) == (["worker.gone"], [("ci", "up")])


def test_a_laptop_that_sleeps_with_nothing_under_way_pages_nobody(timeline):
    worker = Remote(t := timeline(), CHECK)
    worker.outcome = "pass"
    worker.send("claim")
    t.wait("1m")
    assert (t.state(), t.told(), listed(t)) == ("complete", [], [("ci", "gone")])


def test_a_restart_of_the_daemon_loses_no_worker(timeline):
    worker = Remote(t := timeline(), CHECK)
    worker.send("start")
    t.restart(down="1h")
    worker.wait("30s")
    assert (t.states(), t.told()) == (["starting"], [])


def test_an_approved_action_waits_for_the_worker_and_for_a_new_check(timeline):
    fail(worker := Remote(t := timeline("mode: recover"), RETRY.replace("true", "false")))
    worker.wait("5s")
    t.wait("1m")
    t.decide()
    assert t.view()["incident"]["decision"] == "worker_away"
    worker.outcome = "pass"
    worker.wait("10s")
    assert worker.actions == []


def test_an_action_keeps_its_result_through_a_short_cut_and_a_restart_of_the_daemon(timeline):
    fail(worker := Remote(t := timeline("mode: recover"), RETRY))
    worker.wait("4s")
    t.restart(down="1m")
    t.wait("1m")
    worker.outcome = "pass"
    worker.finish()
    worker.wait("5s")
    assert (t.state(), t.trail("action"), len(worker.actions), t.orders) == ("complete", ["started", "done"], 1, [])


def test_the_runs_of_a_worker_that_never_returns_expire(timeline):
    fail(worker := Remote(t := timeline("mode: recover\nexpire: 20m"), RETRY))
    worker.wait("4s")
    t.wait("25m")
    assert t.view()["closed"] and "unknown" in t.trail("action")


def test_a_scheduled_run_that_may_be_on_it_is_not_restarted_without_approval(timeline):
    restart = "recovery: {unreachable: {command: [start], reversible: true}}"
    t = timeline(f"mode: recover\nschedule: {{cron: '*/5 * * * *', grace: 1m}}\n{restart}")
    Remote(t, CHECK)
    t.wait("7m")
    assert t.orders == [] and "approval.requested" in t.told()


@pytest.mark.parametrize("ahead", [-7200, 7200])
def test_a_wrong_clock_does_not_move_the_start_of_the_turn(timeline, ahead):
    worker = Remote(t := timeline(), CHECK, ahead=ahead)
    began = worker.now
    worker.send("start")
    worker.wait("30s")
    worker.send("claim")
    assert worker.probes[0].since == pytest.approx(began, abs=0.01)
    assert t.view()["started_at"] == "2027-01-15T08:00:00.000Z"
