"""The engine's job behind the status page."""

import heapq
from collections.abc import Sequence
from typing import Any

from watchd.engine import controls
from watchd.engine.engine import Engine
from watchd.runs.record import RunRecord
from watchd.views import run_view

PAGE = 50
_NEEDING = 8


def _needs_a_person(engine: Engine, run: RunRecord) -> bool:
    """Not while watchd is putting it right, or while an approval stands for it."""
    incident = run.incident
    if incident is None or engine.open.is_silenced(run, engine.now):
        return False
    in_hand = incident.action or incident.ready_at or (incident.approval and incident.approval.status != "void")
    return bool(incident.escalated or (run.verdict and run.verdict.state == incident.cause and not in_hand))


def _found(engine: Engine, state: str, task: str, search: str) -> Sequence[int]:
    """Positions in the ranking. Only a task or a search takes a look at each run."""
    runs, order = engine.open.runs, engine.open.status_order.order
    positions = engine.open.status_order.positions(state) if state else range(len(order))
    if not (task or search):
        return positions
    return [at for at in positions if search in (name := order[at][-1]).lower() and task in ("", runs[name].task)]


def overview(engine: Engine, *, state: str, task: str, search: str, page: int) -> dict[str, Any]:
    status, runs, status_order = controls.status(engine), engine.open.runs, engine.open.status_order
    needing = [runs[name] for name in engine.open.in_incident if _needs_a_person(engine, runs[name])]
    first = heapq.nsmallest(
        _NEEDING, needing, key=lambda run: (not (run.incident and run.incident.escalated), status_order.places[run.id])
    )
    found = _found(engine, state, task, search)
    pages = max(1, -(-len(found) // PAGE))
    page = min(page, pages)
    return {
        "status": status,
        "needing": [run_view(run) for run in first],
        "more_needing": max(0, len(needing) - _NEEDING),
        "runs": [run_view(runs[status_order.order[at][-1]]) for at in found[(page - 1) * PAGE : page * PAGE]],
        "found": len(found),
        "page": page,
        "pages": pages,
        "tasks": list(engine.catalog.tasks),
    }
