"""A run's outcome check, and whether it still counts."""

from dataclasses import replace

from watchd.orders import Check, Pins
from watchd.runs import results
from watchd.runs.downtime import Downtime
from watchd.runs.identity import can_claim
from watchd.runs.record import Others, RunRecord
from watchd.tasks.task import Task

_WHOSE = "another run of the task has since been at work in the same directory, and may have done the work"


def current_check(run: RunRecord, task: Task) -> Check | None:
    """Work that passed stays done when the outcome is edited."""
    if (check := run.outcome.check) is None or check.stops != run.turn.stops:
        return None
    return check if check.status == "pass" or check.version == task.outcome_version else None


def has_outcome_to_check(run: RunRecord, task: Task) -> bool:
    if not task.outcome or run.ended == "cancelled" or run.is_capped or results.is_of_another_config(run, task):
        return False
    if results.stands(run) and run.outcome.check is None:  # it got its result when none was asked of it
        return False
    return run.turn.retried or (run.stopped and can_claim(run, task))


def is_settled(run: RunRecord, task: Task, check: Check) -> bool:
    return check.status == "pass" or check.judged or check.at >= run.turn.checkable_at + task.settle


def checkable_since(run: RunRecord) -> float:
    """When the work was to be done: at the stop, or at the end of an action."""
    acted_at = run.turn.command_ended_at if run.turn.retried else None
    return max(acted_at or 0, run.stopped_at or 0) or run.turn.checkable_at


def may_have_missed_a_run(run: RunRecord, task: Task, downtime: Downtime) -> bool:
    """Whether the task's schedule has fired since then while watchd was down."""
    since, schedule = checkable_since(run), task.schedule
    gaps = [(max(start, since), end) for start, end in downtime.periods if end > since]
    return schedule is not None and any(schedule.after(start) <= end for start, end in gaps)


def next_check_at(run: RunRecord, task: Task) -> float | None:
    if not has_outcome_to_check(run, task) or run.waits.open:
        return None
    check, since, action = current_check(run, task), run.turn.checkable_at, run.incident and run.incident.action
    if check is None:
        return since + task.settle if task.has_judge else 0  # a judge is asked once, so not before the work is in
    if not is_settled(run, task, check):
        return min(check.at + task.interval, since + task.settle)
    if check.status == "pass" or check.judged or run.outcome.others != "none":
        return None
    if check.hung:  # it fails at once while the directory hangs, so the pauses need not grow
        return check.at + task.interval
    if action and not action.failure:  # after a slow check, the next must not begin just as the agent is nudged
        return max(check.at, action.execution.started_at) + task.interval
    # A person may fix it by hand. Each pause is as long as all those before it.
    return check.at + max(task.window, check.at - since)


def take(run: RunRecord, task: Task, found: Check | Pins) -> None:
    if isinstance(found, Pins):
        run.outcome.pins = found
        return
    current = found.stops == run.turn.stops and found.at >= max(run.turn.at, run.turn.checkable_at)
    if current and not results.is_of_another_config(run, task):
        _take_check(run, task, found)


def _take_check(run: RunRecord, task: Task, found: Check) -> None:
    """A check cannot see who did the work, so it counts only as far as no other run can have changed the answer."""
    outcome = run.outcome
    if outcome.others == "none":
        outcome.check = found
        return
    since = checkable_since(run)
    earlier = outcome.check if outcome.check and outcome.check.stops == found.stops else None  # of any version
    if outcome.others == "later":
        in_time = earlier is None and found.at <= since + task.interval
    else:
        in_time = earlier is None or found.at <= since + task.settle + task.interval
    if earlier and (earlier.judged or earlier.at >= since + task.settle):
        outcome.changed_by_others = found.status != earlier.status
        found = replace(earlier, at=found.at, version=found.version)
    elif found.status == "pass" and not in_time:
        found = replace(found, status="error", missing=_WHOSE)
    outcome.check = found


def take_others(run: RunRecord, others: Others) -> bool:
    """Whether it is news."""
    if news := others not in ("none", run.outcome.others) and run.outcome.others != "later":
        run.outcome.others = others
    return news


def take_host(run: RunRecord, host: str | None) -> None:
    run.outcome.probed_on = host


def forget_others(run: RunRecord) -> None:
    run.outcome.others, run.outcome.changed_by_others = "none", False


def forget_check(run: RunRecord) -> None:
    run.outcome.check = None
    forget_others(run)


def forget_pins(run: RunRecord) -> None:
    run.outcome.pins = None
