"""The engine's jobs for what a worker on another host asks. Each may be repeated, and comes to the same."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from watchd import wire
from watchd.engine import absences, backlogs, ingest
from watchd.engine.engine import Engine
from watchd.engine.run_status import status_of
from watchd.engine.workers import WorkerRecord
from watchd.errors import RefusedError
from watchd.events import WorkerId
from watchd.orders import UNANSWERED, ActionOrder, Probe, ProbeOrder, Verb, Work
from watchd.runs.record import RunRecord
from watchd.store.open_runs import DECIDING, EXECUTING, UNFINISHED, OpenRunRows, Which

T = TypeVar("T")

MAX_WORKERS = 10_000  # of each token
_FRESH_S = 5  # an action that has waited longer to be fetched is not started


def key_of(token_name: str, instance: str) -> str:
    return f"{token_name}/{instance}"


def greet(engine: Engine, name: str, hello: wire.Hello) -> wire.Welcome:
    """`name` is that of the worker's token."""
    key, records = key_of(name, hello.instance), engine.workers.records
    if key not in records and sum(each.id.name == name for each in records.values()) >= MAX_WORKERS:
        raise RefusedError(429, f"this token is at its limit of {MAX_WORKERS:,} workers")
    worker = records[key].id if key in records else WorkerId(key, name, engine.world.hasher.name(hello.host))
    engine.workers.greet(worker, hello, engine.now)
    engine.mark_runs_of(records[key])
    engine.effects.lines.append(("worker_connected", {"worker": name, "host": worker.host}))
    return wire.Welcome(engine.now)


def _known(engine: Engine, name: str, request: wire.Report | wire.Poll) -> WorkerRecord:
    record = engine.workers.records.get(key_of(name, request.instance))
    elsewhere = record and isinstance(request, wire.Poll) and record.id.key not in engine.workers.contacts
    if record is None or record.hello.version != request.version or elsewhere:
        raise RefusedError(wire.UNKNOWN_WORKER, "say hello first")
    return record


def take_report(
    engine: Engine,
    name: str,
    report: wire.Report,
    results: Sequence[tuple[float, wire.Queued]],
    unfinished: Sequence[str] | None = None,
) -> wire.Receipt:
    """`results` are the report's items, once they have been made fit to keep.

    Where they are only some of them, `unfinished` names the runs that the rest have more of.
    """
    record = _known(engine, name, report)
    worker, key_values = record.id, engine.store.key_values
    if results:
        engine.runs.require(name for _, result in results for name in ingest.runs_named_in(result))
        stored = key_values.read(scope := f"worker.{worker.key}").get("number")
        taken = stored or 0
        if results[-1][0] > taken and record.gone and not (record.told or record.left):
            engine.workers.renew_lease(record, engine.now)  # or nobody would be told of the runs that this brings
        for number, result in results:
            if number > taken:
                ingest.take(engine, result, worker)
                taken = number
        key_values.swap(scope, "number", stored, taken)
        if unfinished is not None:
            backlogs.note_slice(engine, "report", worker, unfinished)
        engine.judge_marked()
        if _is_busy(engine, worker.key) and engine.workers.expect_soon(worker.key, engine.now):
            engine.effects.workers.add(worker.key)
    handed, held = ingest.hand_over_messages(engine, report.collect, worker)
    statuses = {run: status for run in report.ask if (status := status_of(engine, run, worker))}
    if report.leaving:
        record.left = True
        absences.lose(engine, record)
    return wire.Receipt(engine.now, [wire.Handed(it.run, it.kind, ref) for it, ref in handed], held, statuses)


def _is_busy(engine: Engine, key: str) -> bool:
    """Whether it would matter within seconds if the worker were cut off."""
    return engine.open.count(Which(UNFINISHED | DECIDING, worker=key), 1) > 0


def poll(engine: Engine, name: str, request: wire.Poll) -> wire.Orders:
    """An order is handed out once. If the next poll does not list it, a probe is ordered again, and an action never."""
    record, workers = _known(engine, name, request), engine.workers
    if record.left:  # its last report has overtaken this
        return wire.Orders(engine.now, wire.IDLE_WAIT_S)
    key = record.id.key
    wait_s = wire.BUSY_WAIT_S if _is_busy(engine, key) else wire.IDLE_WAIT_S
    if workers.hear(record, wait_s, engine.now):
        engine.mark_runs_of(record)
    unfetched = _of(ProbeOrder, workers.contacts[key].orders)
    _order_lost_probes(engine, key, {*request.probes, *((it.run, it.probe) for it in unfetched)})
    engine.judge_marked()
    runs = engine.runs.some(row.id for row in engine.open.ask(OpenRunRows.rows, Which(EXECUTING, worker=key)))
    waiting = workers.take_orders(key)
    fresh = _of(ActionOrder, [each for each in waiting if engine.now - each[0] <= _FRESH_S])
    executing = {run.incident.id: run for run in runs if run.incident and run.incident.executing}
    wanted = [it for it in fresh if it.verb in UNANSWERED or not _must_stop(executing.get(it.incident))]
    # The work stays here: it was rendered from definitions with their secrets masked.
    actions = [replace(order, work=Work(), route={}) for order in wanted if order.verb != "stop"]
    coming = {*request.actions, *(order.incident for order in actions)}
    return wire.Orders(
        now=engine.now,
        wait_s=wait_s,
        probes=_of(ProbeOrder, waiting),
        actions=actions,
        stop=[incident for incident in request.actions if _must_stop(executing.get(incident))],
        lost=[(run.id, incident, _awaited(run)) for incident, run in executing.items() if incident not in coming],
        processes=[(name, given_id, pid) for name, given_id, _, pid, _ in engine.open.processes(None, key)],
    )


def _of(kind: type[T], orders: Sequence[tuple[float, object]]) -> list[T]:
    return [order for _, order in orders if isinstance(order, kind)]


def _order_lost_probes(engine: Engine, key: str, in_hand: set[tuple[str, Probe]]) -> None:
    lost = [probe for probe, worker in engine.probing.items() if worker == key and probe not in in_hand]
    for run in engine.runs.some(name for name, _ in lost):
        engine.mark(run, changed=False)
    for probe in lost:
        del engine.probing[probe]


def _must_stop(run: RunRecord | None) -> bool:
    execution = run and run.incident and run.incident.executing
    return not execution or execution.limit is not None


def _awaited(run: RunRecord) -> Verb:
    assert run.incident and run.incident.action
    return "undo" if run.incident.executing is run.incident.action.undo else "start"
