"""The engine's jobs for operators: look-ups and decisions."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from watchd.engine.engine import Engine, RefusedError
from watchd.engine.open_runs import Pause, Silence
from watchd.privacy.scrub import scrub
from watchd.recovery import approvals, incidents
from watchd.runs.incident import Approval
from watchd.runs.record import RunRecord
from watchd.units import clock_time, timestamp
from watchd.views import approval_view, incident_view, run_view

_WEEK = 7 * 86400
_HISTORY_KEYS = ("at", "state", "reasons", "alerts", "summary")


def _run(engine: Engine, name: str) -> RunRecord:
    alias = engine.open.hasher.name(name)
    run = engine.find(name) or engine.find(alias)
    if run is None:
        raise RefusedError(404, f"there is no run `{alias}`")
    engine.mark(run, changed=False)
    engine.flush()
    return run


def list_runs(engine: Engine, *, states: Sequence[str], task: str | None, closed: bool, cursor: str, limit: int) -> Any:
    engine.flush()
    names = engine.store.runs.page(states=states, task=task, closed=closed, after=cursor, limit=limit + 1)
    runs = [run_view(run) for name in names[:limit] if (run := engine.find(name))]
    return {"runs": runs, "next": names[limit - 1] if len(names) > limit else None}


def show_run(engine: Engine, name: str, *, traces: bool = False) -> dict[str, Any]:
    run, store = _run(engine, name), engine.store
    trails = store.incidents.trails(run.id)
    past = reversed(store.incidents.latest(run=run.id, limit=100))
    return run_view(run) | {
        "history": [{key: entry[key] for key in _HISTORY_KEYS} for entry in store.runs.history(run.id)],
        "incidents": [incident_view(each) | {"trail": trails.get(each.id, [])} for each in past],
        **(store.runs.export(run.id) if traces else {}),
    }


def list_incidents(engine: Engine, *, closed: bool | None, limit: int) -> dict[str, Any]:
    engine.flush()
    return {"incidents": [incident_view(each) for each in engine.store.incidents.latest(closed=closed, limit=limit)]}


def list_approvals(engine: Engine, *, status: str | None, limit: int) -> dict[str, Any]:
    engine.flush()
    return {"approvals": [approval_view(each) for each in engine.store.incidents.approvals(status=status, limit=limit)]}


def _approval(engine: Engine, name: str) -> Approval:
    engine.flush()
    approval = engine.store.incidents.approval(name)
    if approval is None:
        raise RefusedError(404, f"there is no approval `{engine.open.hasher.name(name)}`")
    return approval


def show_approval(engine: Engine, name: str) -> dict[str, Any]:
    run = _run(engine, _approval(engine, name).run)
    return {"approval": approval_view(_approval(engine, name)), "run": run_view(run)}


def decide(engine: Engine, name: str, *, approve: bool, by: str) -> dict[str, Any]:
    run = _run(engine, _approval(engine, name).run)  # judging it first is what expires or voids the approval
    approval = _approval(engine, name)
    if approval.status != "pending" or engine.now >= approval.expires_at or run.incident is None:
        status = "expired" if approval.status == "pending" else approval.status
        decided = f" (by {approval.decided_by}, {clock_time(approval.decided_at)})" if approval.decided_at else ""
        raise RefusedError(409, f"approval {name} is no longer pending: it is {status}{decided}")
    approvals.decide(response := engine.response(run), run.incident, approve=approve, by=by)
    engine.mark(run)
    engine.apply(response)
    return approval_view(_approval(engine, name))


def close_run(engine: Engine, name: str, by: str) -> dict[str, Any]:
    run = _run(engine, name)
    response = engine.response(run)
    if run.incident:
        response.record(run.incident, "decision", "closed", f"{by} closed the run.")
    incidents.close_run(response, "closed")
    engine.apply(response)
    return run_view(run)


def pause(engine: Engine, *, on: bool, reason: str | None, by: str) -> dict[str, Any]:
    engine.open.set_pause(Pause(engine.now, reason and scrub(reason, engine.config.secrets), by) if on else None)
    engine.effects.lines.append(("paused" if on else "unpaused", {"by": by}))
    engine.mark_all()
    return status(engine)


def add_silence(engine: Engine, *, task: str | None, run: str | None, until: float, reason: str, by: str) -> Any:
    if task is not None and task not in engine.catalog.tasks:
        raise RefusedError(404, f"there is no task `{engine.open.hasher.name(task)}`")
    if run is not None:
        run = _run(engine, run).id
    if until <= engine.now:
        raise RefusedError(400, "the silence would end in the past")
    name = engine.open.hasher.exact([task, run, engine.now, until], size=4)
    engine.open.set_silence(name, silence := Silence(name, task, run, until, scrub(reason, engine.config.secrets), by))
    engine.effects.lines.append(("silenced", {"task": task, "run": run, "by": by}))
    return _silence_view(silence)


def remove_silence(engine: Engine, name: str) -> dict[str, Any]:
    silence = engine.open.silences.get(name)
    if silence is None:
        raise RefusedError(404, f"there is no silence `{engine.open.hasher.name(name)}`")
    engine.open.set_silence(name, None)
    engine.mark_all()
    return _silence_view(silence)


def _silence_view(silence: Silence) -> dict[str, Any]:
    return asdict(silence) | {"until": timestamp(silence.until)}


def status(engine: Engine) -> dict[str, Any]:
    """Everything but the runs themselves that an operator should know at a glance."""
    fleet = engine.open
    return list_approvals(engine, status="pending", limit=1000) | {
        "states": fleet.status_order.counts(),
        "paused": fleet.pause and asdict(fleet.pause) | {"at": timestamp(fleet.pause.at)},
        "braked": fleet.is_braked(),
        "silences": [_silence_view(each) for each in fleet.silences.values()],
        "undelivered": engine.store.notices.undelivered(engine.now - _WEEK),
        "source_errors": {name: next(iter(errors.values())) for name, errors in engine.source_errors.items() if errors},
        "events": dict(+engine.stored),
        "skipped": dict(+engine.skipped),
        **engine.describe(),
    }
