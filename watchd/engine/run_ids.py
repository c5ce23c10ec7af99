"""A run belongs to whoever first reported it: a worker, or those who send to the daemon itself.

Anyone else who uses its id gets a run of their own, such as `nightly@laptop-2`, and learns nothing of the first.
"""

from collections.abc import Collection

from watchd.engine.engine import Engine
from watchd.events import WorkerId
from watchd.runs.record import RunRecord


def find_own(
    engine: Engine, given_id: str, worker: WorkerId | None, *, starts_at: float | None = None
) -> tuple[str, RunRecord | None]:
    """The run that this sender calls so, or a free id for it. `starts_at`: when a new execution begins under it."""
    suffix = _suffix(worker)

    def is_own(run: RunRecord) -> bool:
        same = run.identity.worker == worker or (_is_after(starts_at, run) and _may_take_over(engine, run, worker))
        return same and run.given_id == given_id and not run.service

    if (run := engine.find(given_id)) and is_plainly_own(run, worker):
        return run.id, run
    if (run := engine.runs.get_open(given_id + suffix)) and is_own(run):  # the first run of that id may be deleted
        return run.id, run
    name = given_id
    while (run := engine.find(name)) and not is_own(run):
        name += suffix
    return name, run


def is_plainly_own(run: RunRecord, worker: WorkerId | None) -> bool:
    """It is open, and is what this sender means by its id."""
    return run.identity.worker == worker and run.given_id == run.id and not (run.closed or run.service)


def require_own(engine: Engine, given_ids: Collection[str], worker: WorkerId | None) -> None:
    """Gets in two queries what `find_own` would get one at a time."""
    engine.runs.require(given_ids)
    engine.runs.require([name + _suffix(worker) for name in given_ids if not engine.runs.get_open(name)])


def _suffix(worker: WorkerId | None) -> str:
    return f"@{worker.host if worker else 'daemon'}"


def _is_after(starts_at: float | None, run: RunRecord) -> bool:
    """A start that was held up on its way begins no turn, so its events would count for another's."""
    return starts_at is not None and starts_at >= max(run.turn.at, run.turn.stepped_at, run.stopped_at or 0)


def _may_take_over(engine: Engine, run: RunRecord, worker: WorkerId | None) -> bool:
    """Tonight's `watchd run --run nightly` is another worker than last night's, with the same token."""
    earlier, records = run.identity.worker, engine.workers.records
    if not (worker and earlier and earlier.name == worker.name) or (run.incident and run.incident.executing):
        return False
    for_one_run = all(records[it.key].hello.single_run for it in (earlier, worker) if it.key in records)
    # One that is only cut off still has its run, and would come back to find it another's.
    is_over = run.closed or earlier.key not in records or records[earlier.key].left
    return for_one_run and is_over and engine.workers.is_gone(run)
