"""The engine's jobs for what operators decide."""

from typing import Any

from watchd.engine import queries
from watchd.engine.engine import Engine
from watchd.engine.world import Pause, Silence
from watchd.errors import RefusedError
from watchd.privacy.scrub import scrub
from watchd.recovery import approvals, incidents
from watchd.runs.record import RunRecord
from watchd.units import clock_time
from watchd.views import approval_view, incident_view


def _judged(engine: Engine, run: RunRecord) -> RunRecord:
    engine.mark(run, changed=False)
    engine.flush()
    return run


def decide(engine: Engine, name: str, *, approve: bool, by: str) -> dict[str, Any]:
    # Judging is what expires or voids the approval.
    run = _judged(engine, queries.run_of(engine, queries.find_approval(engine, name)))
    approval = queries.find_approval(engine, name)
    if approval.status != "pending" or engine.now >= approval.expires_at or run.incident is None:
        status = "expired" if approval.status == "pending" else approval.status
        decided = f" (by {approval.decided_by}, {clock_time(approval.decided_at)})" if approval.decided_at else ""
        raise RefusedError(409, f"approval {name} is no longer pending: it is {status}{decided}")
    approvals.decide(response := engine.response(run), run.incident, approve=approve, by=by)
    engine.mark(run)
    engine.apply(response)
    engine.flush()
    return approval_view(queries.find_approval(engine, name))


def acknowledge(engine: Engine, name: str, by: str) -> dict[str, Any]:
    """Whoever came first keeps it, and the reply names them."""
    engine.flush()
    if (stored := engine.store.incidents.get(name)) is None:
        raise RefusedError(404, f"there is no incident `{engine.world.hasher.name(name)}`")
    run = engine.find(stored.run)
    if not (run and (incident := run.incident) and incident.id == name):
        raise RefusedError(409, f"incident {name} has closed, so there is nothing to acknowledge")
    if incident.acknowledged_by is None:
        incident.acknowledged_by, incident.acknowledged_at = by, engine.now
        (response := engine.response(run)).record(incident, "decision", "acknowledged", f"{by} has it.")
        engine.mark(run)
        engine.apply(response)
    return incident_view(incident)


def close_run(engine: Engine, name: str, by: str, *, prefix: bool = False) -> dict[str, Any]:
    response = engine.response(run := _judged(engine, queries.find_run(engine, name, prefix=prefix)))
    if run.incident:
        response.record(run.incident, "decision", "closed", f"{by} closed the run.")
    incidents.close_run(response, "closed")
    engine.apply(response)
    return queries.view_of(engine, run)


def pause(engine: Engine, *, on: bool, reason: str | None, by: str) -> dict[str, Any]:
    engine.world.set_pause(Pause(engine.now, reason and scrub(reason, engine.config.secrets), by) if on else None)
    engine.effects.lines.append(("paused" if on else "unpaused", {"by": by}))
    engine.mark_all()
    engine.flush()
    return queries.status(engine)


def add_silence(
    engine: Engine, *, task: str | None, run: str | None, until: float, reason: str, by: str, prefix: bool = False
) -> Any:
    if task is not None and task not in engine.catalog.tasks:
        raise RefusedError(404, f"there is no task `{engine.world.hasher.name(task)}`")
    if run is not None:
        run = queries.find_run(engine, run, prefix=prefix).id
    if until <= engine.now:
        raise RefusedError(400, "the silence would end in the past")
    name = engine.world.hasher.exact([task, run, engine.now, until], size=4)
    engine.world.set_silence(name, silence := Silence(name, task, run, until, scrub(reason, engine.config.secrets), by))
    engine.effects.lines.append(("silenced", {"task": task, "run": run, "by": by}))
    return queries.silence_view(engine, silence)


def remove_silence(engine: Engine, name: str) -> dict[str, Any]:
    if (silence := engine.world.silences.get(name)) is None:
        raise RefusedError(404, f"there is no silence `{engine.world.hasher.name(name)}`")
    engine.world.set_silence(name, None)
    engine.mark_all()
    return queries.silence_view(engine, silence)


def sweep(engine: Engine) -> bool:
    """Deletes some of what is no longer to be kept, and returns whether there is more to do."""
    engine.flush()  # a run that this transaction has reopened must not be taken for a closed one
    settings = engine.config.settings
    return engine.store.retention.sweep(engine.now, settings.retention, max(settings.keep_results, settings.retention))
