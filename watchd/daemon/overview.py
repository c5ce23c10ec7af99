"""The engine's job behind the status page."""

from typing import Any

from watchd.core.run import Run
from watchd.core.view import BY_ATTENTION, run_view
from watchd.daemon import operations
from watchd.daemon.engine import Engine

PAGE = 50
_NEEDING = 8


def _order(run: Run) -> tuple[int, float, str]:
    return BY_ATTENTION.index(run.verdict.state) if run.verdict else 0, -run.verdict_at, run.id


def _needs_a_person(engine: Engine, run: Run) -> bool:
    """Not while watchd is putting it right, or while an approval stands for it."""
    incident = run.incident
    if incident is None or engine.fleet.is_silenced(run, engine.now):
        return False
    in_hand = incident.action or incident.ready_at or (incident.approval and incident.approval.status != "void")
    return bool(incident.escalated or (run.verdict and run.verdict.state == incident.cause and not in_hand))


def overview(engine: Engine, *, state: str, task: str, search: str, page: int) -> dict[str, Any]:
    status, everything = operations.status(engine), engine.fleet.runs.values()
    needing = [run for run in everything if _needs_a_person(engine, run)]
    needing.sort(key=lambda run: (not (run.incident and run.incident.escalated), _order(run)))
    found = [
        run
        for run in everything
        if run.verdict and state in ("", run.verdict.state) and task in ("", run.task) and search in run.id.lower()
    ]
    pages = max(1, -(-len(found) // PAGE))
    page = min(page, pages)
    return {
        "status": status,
        "needing": [run_view(run) for run in needing[:_NEEDING]],
        "more_needing": max(0, len(needing) - _NEEDING),
        "runs": [run_view(run) for run in sorted(found, key=_order)[(page - 1) * PAGE : page * PAGE]],
        "found": len(found),
        "page": page,
        "pages": pages,
        "tasks": list(engine.catalog.tasks),
    }
