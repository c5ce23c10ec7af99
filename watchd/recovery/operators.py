"""What an operator's decision changes in a run's handling."""

from watchd.recovery.response import Response
from watchd.runs.incident import Incident
from watchd.runs.record import RunRecord


def acknowledge(response: Response, incident: Incident, by: str) -> None:
    incident.acknowledged_by, incident.acknowledged_at = by, response.now
    response.record(incident, "decision", "acknowledged", f"{by} has it.")


def note_closed(run: RunRecord, by: str) -> None:
    run.handling.closed_by = by


def note_reopened(run: RunRecord, latest: Incident | None) -> None:
    """What had gone wrong in the turn by then gets a new incident, but no action."""
    of_this_turn = latest and latest.turn == run.turn.number
    failed = bool(latest and of_this_turn and latest.resolution == "closed" and latest.causes != ["waiting"])
    run.handling.reopened |= failed or run.stopped or run.handling.attempts > 0
