"""How an action that needs approval stands: what it is, what holds it, and how it has ended. It changes nothing."""

from typing import Any

from watchd.engine.engine import Engine
from watchd.recovery import wording
from watchd.recovery.attention import why_held
from watchd.runs.incident import Approval
from watchd.runs.record import RunRecord
from watchd.store.open_runs import APPROVED, Which
from watchd.views import approval_view

_SHOWN = 200
RECOVERED = "the run recovered"


def shown(engine: Engine, name: str | None = None) -> dict[str, list[dict[str, Any]]]:
    """The approved `actions` that wait or run, latest first. Of one run, also its pending `approvals`."""
    found: dict[str, list[dict[str, Any]]] = {"approvals": [], "actions": []}
    runs = engine.runs.some([name] if name else [it for it, _ in engine.open.table.after(Which(APPROVED), "", _SHOWN)])
    asked = [(run, it, it.approval) for run in runs if (it := run.incident) and it.approval]
    for run, incident, approval in sorted(asked, key=lambda each: (-each[2].requested_at, each[2].id)):
        if approval.status == "pending":
            found["approvals"].append(view_of(engine, approval, run))
        elif approval.status == "approved" and (incident.action is None or incident.executing):
            found["actions"].append(view_of(engine, approval, run))
    return found


def view_of(engine: Engine, approval: Approval, run: RunRecord) -> dict[str, Any]:
    """Its `directory` is for operators alone."""
    proposal, incident = approval.proposal, engine.find_incident(approval.incident, run)
    command, undo = proposal.shown_apart
    action = incident.action if incident and approval.status == "approved" else None
    in_config_folder = proposal.kind == "command" and not (approval.directory or run.identity.worker)
    folder = engine.config.folder if in_config_folder and not engine.world.node else None
    return approval_view(approval) | {
        "command": command,
        "undo": undo,
        "reversible": approval.why in ("guessed", "unseen"),  # any other reason to ask comes before these
        "host": approval.host or (None if engine.world.node else engine.config.settings.node),
        "directory": str(folder) if folder else approval.directory,
        "folder": folder.name if folder else approval.folder,
        "held": why_held(engine.response(run), approval),
        "why_void": why_void(engine, approval, run),
        "result": action and action.execution.result,
        "said": action and wording.result("The action", action.execution),
        "undo_said": action and action.undo and wording.result("The undo", action.undo),
        "escalation": action and incident and incident.escalated and wording.ESCALATIONS[incident.escalated],
        "resolution": incident and incident.resolution,
    }


def why_void(engine: Engine, approval: Approval, run: RunRecord) -> str | None:
    if approval.status != "void":
        return None
    incident = engine.find_incident(approval.incident, run)
    if incident and incident.resolution and not incident.action:
        return {
            "resolved": RECOVERED,
            "closed": "an operator closed the run",
            "superseded": "a later turn or run took its place",
        }.get(incident.resolution, f"the run {incident.resolution}")
    return approval.why_void or "the run or its action has changed"
