"""The engine's jobs for forms, which may arrive twice, or from a page that is out of date.

Each makes its change, or returns the code of the reason why it changed nothing. `seen` is how far the operators' log
had come when the form's page was drawn. The log is in the database, so it makes no difference which node is asked.
"""

from watchd.engine import action_lock, controls, queries, task_queries
from watchd.engine.engine import Engine
from watchd.errors import RefusedError
from watchd.units import timestamp


def _is_stale(engine: Engine, subject: str, seen: int | None) -> bool:
    return seen is not None and engine.store.operator_log.has_changed(subject, seen)


def decide(engine: Engine, name: str, *, approve: bool, by: str | None) -> str | None:
    try:
        controls.decide(engine, name, approve=approve, by=by)
    except RefusedError as error:
        if error.status != 409:
            raise
        # Its page says how it stands. Only the opposite decision needs a word more.
        if queries.find_approval(engine, name).status == ("denied" if approve else "approved"):
            return "decided_otherwise"
    return None


def acknowledge(engine: Engine, name: str, *, by: str) -> str | None:
    try:
        return None if controls.acknowledge(engine, name, by)["acknowledged_by"] == by else "already_acknowledged"
    except RefusedError as error:
        if error.status != 409:
            raise
        return "incident_closed"


def pause(engine: Engine, *, on: bool, reason: str | None, by: str, seen: int | None) -> str | None:
    action_lock.take(engine)
    if engine.world.is_paused() == on:
        return "already_paused" if on else "already_unpaused"
    if _is_stale(engine, controls.PAUSE, seen):
        return "pause_changed"
    controls.pause(engine, on=on, reason=reason, by=by)
    return None


def silence(
    engine: Engine, *, task: str | None, run: str | None, seconds: float, reason: str, by: str, seen: int | None
) -> str | None:
    """From a page that showed a silence of the same task or run, a longer one takes its place."""
    action_lock.take(engine)
    run, until = None if run is None else queries.find_run(engine, run).id, engine.now + seconds
    earlier = [
        it for it in engine.world.silences.values() if (it.task, it.run) == (task, run) and it.until > engine.now
    ]
    known = task is None or task in task_queries.definitions(engine)
    stale = known and _is_stale(engine, controls.silencing_of(task, run), seen)
    if earlier and (stale or seen is None or any(it.until >= until for it in earlier)):
        return "already_silenced"
    if stale:
        return "silence_changed"
    controls.add_silence(engine, task=task, run=run, until=until, reason=reason, by=by)
    for each in earlier:
        engine.world.set_silence(each.id, None)
    return None


def unsilence(engine: Engine, name: str, *, by: str) -> str | None:
    action_lock.take(engine)
    if name not in engine.world.silences:
        return "silence_over"
    controls.remove_silence(engine, name, by)
    return None


def close(engine: Engine, name: str, *, turn: int | None, stop: str | None, by: str, seen: int | None) -> str | None:
    """`stop` is the start time of the action that the operator was warned of."""
    run = controls.judged(engine, queries.find_run(engine, name))  # judging may start an action
    if run.closed:
        return "already_closed"
    if _is_stale(engine, controls.closing_of(run.id), seen):
        return "closing_changed"
    if turn not in (None, run.turn.number):
        return "later_turn"
    if run.incident and run.incident.executing and timestamp(run.incident.executing.started_at) != stop:
        return "action_running"
    controls.close_run(engine, run.id, by)
    return None


def reopen(engine: Engine, name: str, *, by: str, seen: int | None) -> str | None:
    if not (run := queries.find_run(engine, name)).closed:
        return "already_open"
    if _is_stale(engine, controls.closing_of(run.id), seen):
        return "closing_changed"
    controls.reopen_run(engine, run.id, by)
    return None
