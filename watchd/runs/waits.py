"""What a run is waiting for, by its own word or as its adapter detected."""

from collections.abc import Callable
from math import inf

from watchd.events import NEEDS_PERSON
from watchd.runs.downtime import Downtime
from watchd.runs.ordering import Arrival
from watchd.runs.record import KEPT, RunRecord, Wait
from watchd.tasks.task import Task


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
    waits.idle &= arrival.run.is_instance and not arrival.run.identity.interactive


def keep(run: RunRecord, wanted: Callable[[Wait], bool]) -> None:
    run.waits.open = {key: wait for key, wait in run.waits.open.items() if wanted(wait)}


def set_idle(run: RunRecord, *, idle: bool) -> None:
    run.waits.idle = idle


def for_a_person_until(run: RunRecord, task: Task, downtime: Downtime) -> float:
    """`external` is the kind of any declared wait that does not say more, so it counts only until it is due."""
    if run.waits.idle or (run.identity.interactive and run.stopped):
        return inf
    asking = [wait for wait in run.waits.open.values() if wait.kind in NEEDS_PERSON]
    if any(wait.kind != "external" for wait in asking):
        return inf
    return max((wait.due or downtime.after_uptime(wait.since, task.wait_due) for wait in asking), default=0)
