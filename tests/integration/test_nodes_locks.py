"""What nodes do while another is in the middle of a transaction, on a real PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest
import sqlalchemy

from tests.integration import test_nodes_timelines
from tests.integration.test_nodes_timelines import LEASE, NO_BRAKE, NUDGE, RETRY, RUNS, claim_all
from tests.live import eventually
from watchd.engine import action_lock, controls, endpoints, ingest, queries, run_cache
from watchd.engine.engine import Engine
from watchd.errors import BusyError, StoreError
from watchd.events import STOPPABLE, Event
from watchd.orders import Evidence
from watchd.recovery.caps import HALTED
from watchd.recovery.response import Notice
from watchd.store import run_rows

nodes = test_nodes_timelines.nodes
FAILS = "mode: recover\nrecovery: {failed: {command: [./retry], reversible: true}, max_per_day: 1}\n"


def storing(node, *runs, kind="usage", **fields):
    events = [Event(run=run, kind=kind, task="job", **fields) for run in runs]
    return partial(ingest.take, result=Evidence(node.adapters["native"].sender(local=True), events))


def meanwhile(node, job, others):
    """Calls `others` when the node has done the job and written it all, but has not committed."""
    node.do(lambda engine: (job(engine), engine.flush(), others()))


def is_busy(node, job):
    with pytest.raises(BusyError):
        node.do(job)


def calls(node, run):
    return node.view(run)["totals"]["model_calls"]


def test_evidence_waits_only_for_its_own_runs(nodes):
    a, b, _ = nodes()
    a.do(storing(a, "r1", "r2", cost_usd=1))

    def others():
        (refused, stored), _ = b.engine.transact(b.now, [storing(b, "r1", "r2"), storing(b, "r2", "r3", cost_usd=1)])
        assert isinstance(refused, BusyError) and stored == (2, 0)
        assert (calls(b, "r1"), b.read(queries.status)["states"]) == (1, {"starting": 3})

    meanwhile(a, storing(a, "r1", cost_usd=1), others)
    b.do(storing(b, "r1"))
    assert [calls(a, run) for run in ("r1", "r2", "r3")] == [3, 2, 1]
    assert a.read(lambda engine: engine.store.spending.of_the_day("job", a.now)) == 5


@pytest.mark.parametrize("second", [{"run": "r1"}, {"run": "r2", "origin": "same"}], ids=["run", "event"])
def test_what_two_nodes_add_at_once_is_added_once(nodes, second):
    a, b, _ = nodes()
    again = storing(b, second["run"], origin=second.get("origin"))
    meanwhile(a, storing(a, "r1", origin="same"), partial(is_busy, b, again))
    b.do(again)
    assert calls(b, "r1") == (1 if "origin" in second else 2)
    assert b.read(queries.status)["events"] == ({} if "origin" in second else {"native": 1})


def test_a_tick_passes_over_a_locked_run_and_comes_back_to_it(nodes):
    a, b, _ = cluster = nodes("node: b\nheartbeat: 5s\nstartup: 0s")
    a.do(storing(a, "r1", "r2"))
    cluster.wait(5)

    def others():
        cluster.wait(1, without=[a])
        assert (b.state("r1"), b.state("r2")) == ("starting", "unreachable")

    meanwhile(a, lambda engine: engine.find("r1"), others)
    cluster.wait(1)
    assert b.state("r1") == "unreachable"


def test_two_nodes_cannot_both_spend_the_days_last_action(nodes):
    a, b, c = cluster = nodes(FAILS, NO_BRAKE)
    a.do(storing(a, *RUNS, kind="end", status="error"))
    cluster.wait(1)
    cluster.now += 1
    meanwhile(a, Engine.tick, lambda: (b.tick(), c.tick()))
    cluster.wait(10)
    assert [node for _, node in cluster.started()] == ["a"]
    assert sum("daily_cap" in a.trail("decision", run) for run in RUNS) == len(RUNS) - 1


@pytest.mark.parametrize("hold", ["pause", "silence", "outage"])
def test_what_is_committed_after_a_node_has_begun_still_holds_its_action(nodes, hold):
    a, b, _ = cluster = nodes(FAILS + "node: a", "brake: {runs: 5}")
    a.do(storing(a, "r1", kind="end", status="error"))
    cluster.wait(1)
    cluster.now += 1
    job = {
        "pause": partial(controls.pause, on=True, reason=None, by="oncall"),
        "silence": partial(controls.add_silence, task="job", run=None, until=a.now + 99, reason="work", by="oncall"),
        "outage": storing(b, *RUNS[2:], kind="end", status="error"),
    }[hold]
    a.do(lambda engine: (b.do(job), engine.tick()))
    cluster.wait(10)
    assert cluster.started() == []


def test_a_pause_is_not_acknowledged_while_an_action_is_about_to_start(nodes):
    a, b, _ = nodes()
    pause = partial(controls.pause, on=True, reason=None, by="oncall")
    meanwhile(a, action_lock.take, lambda: (is_busy(b, pause), b.do(storing(b, "r1"))))
    assert b.do(pause)["paused"] and calls(a, "r1") == 1


def test_a_frozen_node_delays_no_check_nudge_or_notice_of_the_others(nodes):
    a, b, c = cluster = nodes(NUDGE, NO_BRAKE)
    cluster.wait(3, without=[c])
    claim_all(a)
    cluster.wait(2, without=[c])
    for run in RUNS:
        b.collect(run)
    assert a.nudges + b.nudges == ["Not done"] * len(RUNS)
    assert sum(node.engine.cluster.sees_to(owner) for node in (a, b) for owner in RUNS) == len(RUNS)


def test_a_healthy_runs_event_on_another_node_costs_its_holder_nothing(nodes, monkeypatch):
    a, b, _ = cluster = nodes("node: b")
    a.send("tool", name="read", args=0)
    cluster.wait(2)
    read, decode = [], run_rows.decode
    monkeypatch.setattr(run_rows, "decode", lambda data: read.append(data) or decode(data))
    for step in range(1, 6):
        a.send("tool", name="read", args=step)
        cluster.wait(1)
    assert len(read) <= 1 and b.view()["totals"]["tool_calls"] == 6


def test_a_run_that_has_left_one_nodes_memory_is_not_lost_to_it(nodes, monkeypatch):
    monkeypatch.setattr(run_cache, "LIVE_KEPT", 2)
    cluster = nodes()
    for node in cluster * 2:
        node.do(storing(node, *RUNS))
    assert [len(node.engine.runs) for node in cluster] == [2] * 3
    assert {calls(node, run) for node in cluster for run in RUNS} == {6}


def test_a_step_back_of_the_servers_clock_delays_no_verdict_and_loses_no_node(nodes):
    a, *_ = cluster = nodes("heartbeat: 30s\nstartup: 0s")
    a.do(storing(a, *RUNS))
    cluster.wait(10)
    cluster.now -= 3600
    cluster.wait(LEASE + 1)
    assert a.read(queries.status)["states"] == {"starting": len(RUNS)}
    cluster.wait(10)
    assert a.read(queries.status)["states"] == {"unreachable": len(RUNS)} and not a.notices("node.gone")


def test_a_node_whose_commit_failed_still_follows_a_step_back_of_the_clock(nodes):
    a, b, c = cluster = nodes("heartbeat: 30s\nstartup: 0s")
    a.do(storing(a, *RUNS))
    cluster.wait(10)
    cluster.now -= 3600
    meanwhile(a, Engine.tick, lambda: [is_busy(node, Engine.tick) for node in (b, c)])
    cluster.wait(LEASE + 11)
    assert a.read(queries.status)["states"] == {"unreachable": len(RUNS)}


def test_a_locked_service_holds_up_only_its_own_instances(nodes):
    a, b, _ = cluster = nodes("node: b\nalways_on: true\nevery: 5s", "defaults: {heartbeat: 5s, startup: 0s}")
    a.do(storing(a, *RUNS))
    b.send("start", "other", task=None, workdir="/")
    cluster.wait(4)

    def others():
        cluster.wait(2, without=[a])
        assert b.state("other") == "unreachable"
        (refused, _), _ = b.engine.transact(b.now, [storing(b, "r1"), Engine.tick])
        assert isinstance(refused, BusyError)

    meanwhile(a, lambda engine: engine.find("job:service"), others)
    assert b.do(storing(b, "r1")) == (1, 0)


def test_a_lock_that_is_met_while_judging_another_jobs_run_loses_no_verdict(nodes):
    a, b, _ = nodes()
    a.do(storing(a, "first", "second"))

    def describe(engine):
        run = engine.find("second")
        run.identity.retry_of = "first"
        engine.mark(run)

    def others():
        with pytest.raises(BusyError):
            b.engine.transact(b.now, [describe, Engine.flush])

    meanwhile(a, lambda engine: engine.find("first"), others)


def test_a_node_that_froze_in_a_reload_keeps_no_other_from_starting(nodes):
    a, b, _ = nodes()
    meanwhile(a, lambda engine: engine.reconfigure(a.config), b.restart)
    assert b.engine.loaded


def test_a_starting_node_ends_the_frozen_transaction_that_is_in_its_way(nodes):
    a, b, _ = cluster = nodes(FAILS + "node: b", NO_BRAKE)
    a.do(storing(a, "r1", kind="end", status="error"))
    cluster.wait(5)

    def others():
        with pytest.raises(BusyError):
            b.restart()
        b.store._patience = 0
        cluster.now += 1
        with suppress(BusyError):  # the lock goes a moment after its transaction
            b.tick()

    with pytest.raises(StoreError):
        meanwhile(a, lambda engine: engine.find("r1"), others)
    b.tick()
    assert b.verbs() == ["start", "adopt"]


def test_two_nodes_that_reload_at_once_move_waiting_notices_once(nodes, monkeypatch):
    a, b, _ = nodes()
    one, two = ({"ops": [SimpleNamespace(model_dump=lambda include, it=it: it) for it in at]} for at in ("xy", "yx"))

    def edit(node, owners):
        node.do(lambda engine: endpoints.follow_edits(engine.store, owners, node.hasher))

    edit(a, one)
    a.do(lambda engine: engine.store.notices.add(Notice("report", "ops", {}, "msg", a.now), channels=1))
    read, first = b.store.key_values.read, [partial(edit, a, two)]

    def read_and_be_overtaken(scope):
        found = read(scope)
        if scope == "channels" and first:
            first.pop()()
        return found

    monkeypatch.setattr(b.store.key_values, "read", read_and_be_overtaken)
    edit(b, two)
    assert a.read(lambda engine: [bool(engine.store.notices.first_due("ops", at)) for at in (0, 1)]) == [False, True]


def test_a_pause_that_is_committed_after_a_node_has_begun_still_holds_its_undo(nodes):
    a, b, _ = cluster = nodes(RETRY + "node: a", NO_BRAKE)
    a.send("claim")
    cluster.wait(5)
    a.outcome = None
    a.finish()
    pause = partial(controls.pause, on=True, reason=None, by="oncall")
    a.do(lambda engine: (b.do(pause), ingest.take(engine, a.result_of(a._probes.pop(), "fail"))))
    assert "undo" not in a.verbs() and a.trail("undo") == ["paused"]


@pytest.mark.parametrize("cap", ["run_usd", "day_usd"])
def test_any_node_tells_a_run_to_stop_in_the_reply_to_the_event_that_reaches_its_cap(nodes, cap):
    a, *_ = cluster = nodes(f"mode: recover\nnode: c\ncap: {{{cap}: 2}}")
    a.do(storing(a, "r1", kind="start", route={STOPPABLE: "yes"}))
    assert [node.send("usage", cost_usd=1) for node in cluster[:2]] == [[], [HALTED]]


def test_a_service_that_two_nodes_find_at_once_is_begun_once(nodes):
    a, b, _ = cluster = nodes("always_on: true\nreachable: {command: [./ping]}")
    a.do(controls.close_run, "job:service", "oncall")
    cluster.now += 1

    def look_twice(engine):
        engine.runs.peek("job:service")
        b.do(storing(b, "r1"))
        engine.tick()

    a.do(look_twice)
    assert list(a.read(lambda engine: engine.find("job:service").service.instances)) == ["r1"]


def test_a_job_that_waits_gets_its_runs_as_soon_as_the_other_node_commits(nodes, postgresql):
    a, b, _ = nodes()
    a.do(storing(a, "r1", "r2"))
    b.do(lambda engine: engine.store.runs._ask("SELECT set_config('lock_timeout', '30s', false)"))
    with ThreadPoolExecutor() as pool:
        waiting = []

        def others():
            waiting.append(pool.submit(b.do, Engine.wait_and_do, storing(b, "r2", "r1")))
            eventually(lambda: postgresql.ask("SELECT 1 FROM pg_locks WHERE NOT granted"))

        meanwhile(a, storing(a, "r1"), others)
        assert waiting[0].result() == (2, 0) and calls(a, "r1") == 3


def test_no_job_waits_for_a_late_node(nodes, monkeypatch):
    a, b, _ = cluster = nodes()
    a.do(storing(a, "r1"))
    monkeypatch.delattr(run_rows.RunRows, "wait_for")

    def others():
        cluster.wait(3, without=[a])
        is_busy(b, partial(Engine.wait_and_do, job=storing(b, "r1")))

    meanwhile(a, storing(a, "r1"), others)


def test_judging_ten_times_the_failures_takes_no_more_queries(nodes):
    a, *_ = cluster = nodes(FAILS + "node: a\nevery: 5s", "brake: {runs: 5}")
    asked, counts = [], []
    sqlalchemy.event.listen(a.store._db, "before_cursor_execute", lambda *_: asked.append(1))
    for count in (25, 225):
        a.do(storing(a, *(f"r{count}-{number}" for number in range(count)), kind="end", status="error"))
        cluster.wait(6)
        asked.clear()
        a.do(Engine.mark_all)
        counts.append(len(asked))
    assert counts[1] < counts[0] + 5


def test_checks_that_downtime_has_put_off_are_gathered_before_any_node_acts(nodes):
    a, *_ = cluster = nodes(RETRY, "brake: {runs: 10}")
    a.do(storing(a, *RUNS[:8], kind="claim"))
    cluster.wait(1)
    for node in cluster:
        node.outcome = None
    a.do(storing(a, *RUNS[8:], kind="claim"))
    cluster.now += 40
    for node in cluster:
        node.restart()
        node.outcome = "fail"
    cluster.wait(15)
    assert cluster.started() == [] and all(a.trail("decision", run)[-1] == "braked" for run in RUNS)
