"""What a run is waiting for, by its own word or as its adapter detected."""

from collections.abc import Callable

from watchd.runs.ordering import Arrival
from watchd.runs.record import KEPT, RunRecord, Wait


def begin(arrival: Arrival) -> None:
    event, waits, kind = arrival.event, arrival.run.waits.open, arrival.event.dependency
    due = event.due if event.due_in is None else arrival.now + event.due_in
    earlier = waits.get(event.key)
    since = earlier.since if earlier and earlier.kind == kind else arrival.now
    waits[event.key] = Wait(
        kind, arrival.at, since, not event.key, event.reason, event.owner, due, event.outlasts_error
    )
    if len(waits) > KEPT:
        del waits[next(key for key, wait in waits.items() if not wait.declared)]


def resume(arrival: Arrival) -> None:
    prefix, waits = arrival.event.key, arrival.run.waits
    if not (prefix or arrival.is_late("resume")):
        waits.resumed_at = arrival.event.at
    waits.open = {key: it for key, it in waits.open.items() if not key.startswith(prefix) or arrival.before(it.at)}
    waits.idle = False


def keep(run: RunRecord, wanted: Callable[[Wait], bool]) -> None:
    run.waits.open = {key: wait for key, wait in run.waits.open.items() if wanted(wait)}


def set_idle(run: RunRecord, *, idle: bool) -> None:
    run.waits.idle = idle
