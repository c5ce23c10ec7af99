"""A run's outcome check, and whether it still counts."""

from watchd.orders import Check, Pins
from watchd.runs.identity import can_claim
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task


def current_check(run: RunRecord, task: Task) -> Check | None:
    """Work that passed stays done when the outcome is edited."""
    if (check := run.outcome.check) is None or check.stops != run.turn.stops:
        return None
    return check if check.status == "pass" or check.version == task.outcome_version else None


def has_outcome_to_check(run: RunRecord, task: Task) -> bool:
    if not task.outcome or run.ended == "cancelled":
        return False
    return run.turn.retried or (run.stopped and can_claim(run, task))


def is_settled(run: RunRecord, task: Task, check: Check) -> bool:
    return check.status == "pass" or check.at >= run.turn.checkable_at + task.settle


def take(run: RunRecord, found: Check | Pins) -> None:
    if isinstance(found, Pins):
        run.outcome.pins = found
    elif found.stops == run.turn.stops and found.at >= max(run.turn.at, run.turn.checkable_at):
        run.outcome.check = found


def forget_check(run: RunRecord) -> None:
    run.outcome.check = None
