"""One worker cannot read or affect another's runs, and neither can those who send to the daemon."""

from dataclasses import replace

import pytest

from tests.workers.remote import Remote
from tests.workers.test_two_configs import CHECK, NUDGE, RETRY, fail
from watchd.engine import from_workers
from watchd.engine.run_status import status_of
from watchd.orders import ActionEnded, LookResult
from watchd.wire import Report


@pytest.fixture(params=["laptop", "ci"], ids=["another token", "the same token"])
def pair(timeline, request):
    def make(task):
        t = timeline("mode: recover")
        return t, Remote(t, task), Remote(t, task, name=request.param, host="other")

    return make


def forge(worker, *results):
    hello = worker.session.hello
    report = Report(hello.instance, hello.version, [])
    worker.timeline.do(from_workers.take_report, worker.name, report, list(enumerate(results, 1000)))


def test_two_runs_with_one_id_stay_two(pair):
    t, first, second = pair(NUDGE)
    first.send("start", workdir="/srv/a")
    second.outcome = "pass"
    second.send("start", workdir="/srv/a")
    assert second.send("claim") == []
    assert (t.state("r1"), t.state("r1@other")) == ("starting", "complete")
    assert {order.values["run"] for order in second.probes} == {"r1"}
    assert first.send("claim") == ["Not yet: out.md does not exist"]


def test_nobody_else_gets_its_nudge_or_its_status(pair):
    t, first, second = pair(NUDGE)
    first.connected = False
    first.send("claim")
    first.connected = True
    first.sync()
    assert t.trail("decision") == ["ready"]
    assert second.report(["r1"], ask=["r1"]) == [] and (second.receipt.held, second.receipt.statuses) == ([], {})
    assert t.collect() == [] and t.do(status_of, "r1") is None
    assert not second.poll().are_new and len(first.report(["r1"])) == 1


def test_nobody_else_can_answer_its_check_or_end_its_action(pair):
    t, first, second = pair(RETRY)
    fail(first)
    first.wait("4s", second)
    (order,) = first.actions
    passed = replace(first.probes[-1], at=t.now).answer("pass")
    results = [passed, ActionEnded("r1", order.incident, "start", "done"), LookResult([], [("r1", 1, "gone")])]
    forge(second, *results)
    for result in results:
        t.report(result)
    assert (t.state(), t.view()["incident"]["action"]["result"]) == ("failed", "running")


def test_another_workers_run_is_no_retry_of_it(pair):
    t, first, second = pair(RETRY)
    fail(first)
    first.wait("4s", second)
    second.outcome = "pass"
    second.send("claim", run="r2", retry_of="r1")
    assert t.view("r2")["retry_of"] != "r1"


def test_a_success_under_another_token_closes_no_incident(timeline):
    t = timeline()
    first, second, tonight = Remote(t, CHECK), Remote(t, CHECK, name="laptop"), Remote(t, CHECK, host="ci-2")
    first.send("end")
    second.outcome = tonight.outcome = "pass"
    first.wait("5s", second, tonight)
    second.send("end", run="r2")
    first.wait("2s", second, tonight)
    assert t.view()["incident"]
    tonight.send("end", run="r3")
    first.wait("2s", second, tonight)
    assert t.trail("closed") == ["superseded"]


def test_events_sent_to_the_daemon_do_not_reach_a_workers_run_nor_the_reverse(timeline):
    worker = Remote(t := timeline(), CHECK)
    worker.send("start")
    t.send("end", status="error")
    t.send("start", run="r2")
    worker.send("end", run="r2", status="error")
    states = {run: t.state(run) for run in ("r1", "r1@daemon", "r2", "r2@ci-1")}
    assert states == {"r1": "starting", "r1@daemon": "failed", "r2": "starting", "r2@ci-1": "failed"}
