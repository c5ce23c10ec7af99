"""The engine's jobs that bring evidence in."""

from collections.abc import Mapping, Sequence

from watchd.adapter import Adapter, Batch
from watchd.engine.effects import ProbeOrder
from watchd.engine.engine import Engine
from watchd.events import Event, Sender
from watchd.orders import Check, Pins, ProcessState, Reading
from watchd.privacy.scrub import scrub
from watchd.recovery import recheck
from watchd.recovery.response import Notice, Order
from watchd.runs import cost, lifecycle, probe_results
from watchd.runs.fold import fold
from watchd.runs.incident import Result
from watchd.worker.intake import with_room


def ingest(engine: Engine, events: Sequence[Event], sender: Sender) -> int:
    """Returns how many of the events were new."""
    keyed = [(event, [engine.open.hasher.exact(name, size=12) for name in event.identities()]) for event in events]
    stored, unwritten = engine.store.runs.known([key for _, keys in keyed for key in keys]), engine.unwritten.keys
    new = 0
    for event, keys in keyed:
        earlier = set()  # the runs that had it before
        for key in keys:
            if key in stored or key in unwritten:
                earlier.add(stored.get(key) or unwritten[key])
            else:
                unwritten[key] = event.run
        if earlier - {event.run} and (copy := engine.find(event.run)):
            cost.note_copy(copy)
            engine.mark(copy)
        if not earlier:
            run = engine.find(event.run) or lifecycle.run_for(event, sender, engine.now)
            fold(run, event, sender, engine.now, engine.catalog, engine.downtime_of(run))
            if event.kind != "heartbeat":  # the run keeps the latest, and the others say nothing more
                engine.unwritten.events.append(event)
            engine.mark(run)
            new += 1
    engine.stored[sender.runtime] += new
    return new


def take_batch(engine: Engine, adapter: Adapter, batch: Batch) -> None:
    events = with_room(batch.events, engine.open.runs)
    ingest(engine, events, adapter.sender(local=True, followed=True))
    engine.store.key_values.write(f"cursors.{adapter.name}", batch.cursors)
    engine.skipped[adapter.name] += batch.skipped + len(batch.events) - len(events)
    earlier, errors = (
        engine.source_errors.get(adapter.name, {}),
        {engine.open.hasher.name(run): scrub(why, engine.config.secrets) for run, why in batch.errors.items()},
    )
    if errors != earlier:
        engine.source_errors[adapter.name] = errors
        engine.store.key_values.write("source_errors", {adapter.name: errors or None})
        engine.mark_all()
        if not earlier or ("" in errors and "" not in earlier):
            _report_unreadable(engine, adapter.name, errors.get("") or next(iter(errors.values())))


def _report_unreadable(engine: Engine, source: str, why: str) -> None:
    tasks = [task for task in engine.catalog.tasks.values() if not task.match or task.match.runtime in (None, source)]
    summary = f"watchd cannot read the source {source}: {why}."
    text = f"{summary}\nIts runs are uncertain, and watchd will not act on them. Check the path and its permissions."
    data = {"run": None, "task": None, "source": source, "title": f"{source} cannot be read", "summary": summary}
    for owner in sorted(
        {task.owner for task in (*tasks, engine.catalog.defaults) if task.owner and task.mode != "observe"}
    ):
        engine.post(Notice("source.unreadable", owner, data | {"text": text}))


def watched_processes(engine: Engine) -> list[tuple[str, int, float | None]]:
    return [
        (run.id, pid, process.born)
        for run in engine.open.runs.values()
        for pid, process in run.liveness.processes.items()
        if process.state != "gone"
    ]


def take_processes(engine: Engine, states: Mapping[tuple[str, int], ProcessState]) -> None:
    for (name, pid), state in states.items():
        run = engine.open.runs.get(name)
        if run and probe_results.take_process(
            run, engine.catalog.task_of(run), pid, state, engine.now, engine.downtime_of(run)
        ):
            engine.mark(run)


def take_probe(engine: Engine, order: ProbeOrder, result: Reading | Check | Pins) -> None:
    engine.probing.discard((order.run, order.probe))
    if (run := engine.open.runs.get(order.run)) is None or not engine.trusts(order):
        return
    if order.since == run.turn.at or order.probe == "pins":  # else it was asked about another turn
        probe_results.take_result(
            run, engine.catalog.task_of(run), order.probe, result, engine.now, engine.downtime_of(run)
        )
    engine.mark(run)


def take_pid(engine: Engine, order: Order, pid: int, born: float | None) -> None:
    """Kept so that a restarted daemon can still stop the command at its deadline."""
    run = engine.open.runs.get(order.run)
    if run and run.incident and run.incident.id == order.incident and (execution := run.incident.executing):
        execution.pid, execution.born = pid, born
        engine.mark(run)


def take_result(engine: Engine, order: Order, result: Result, detail: str | None) -> None:
    """A result counts once: the reply to its commit can be lost, and another node can have given it up."""
    run = engine.open.runs.get(order.run)
    if run and (incident := run.incident) and incident.id == order.incident and (action := incident.action):
        awaited = {"start": action.execution, "undo": action.undo}.get(order.verb, incident.executing)
        if order.verb == "push" or (awaited and awaited.result == "running"):
            recheck.finish(response := engine.response(run), incident, result, detail)
            engine.mark(run)
            engine.apply(response)
