"""Which probes a run needs now, and what their results do to it."""

from typing import Literal

from watchd.runs import lifecycle, timers
from watchd.runs.downtime import Downtime
from watchd.runs.record import Check, Pins, ProcessState, Reading, RunRecord
from watchd.tasks.task import Task

Probe = Literal["progress", "reachable", "outcome", "pins"]

_CONTENTS = 64


def current_check(run: RunRecord, task: Task) -> Check | None:
    """Work that passed stays done when the outcome is edited."""
    check = run.turn.check
    valid = check and check.stops == run.stops and (check.status == "pass" or check.version == task.outcome_version)
    return check if valid else None


def current_reading(run: RunRecord, task: Task) -> Reading | None:
    reading = run.turn.reading
    return reading if reading and reading.version == task.progress_version else None


def has_outcome_to_check(run: RunRecord, task: Task) -> bool:
    turn = run.turn
    if not task.outcome or turn.ended == "cancelled":
        return False
    return turn.retried or (run.stopped and task.takes_claims_from(run))


def is_settled(run: RunRecord, task: Task, check: Check) -> bool:
    return check.status == "pass" or check.at >= run.turn.stop_arrived + task.settle


def loop_in_doubt(run: RunRecord, task: Task) -> bool:
    """Where a probe measures progress, repetition is a loop only once the probe has looked and found no gain."""
    reading = current_reading(run, task)
    return bool(task.progress and run.turn.loop.rule and (reading is None or reading.at < run.turn.looping_since))


def probes_due(run: RunRecord, task: Task) -> dict[Probe, float]:
    """When each probe that the run has a use for should next begin."""
    due: dict[Probe, float] = {}
    if has_outcome_to_check(run, task) and not run.waits:
        check = current_check(run, task)
        action = run.incident and run.incident.action
        if check is None:
            due["outcome"] = 0
        elif not is_settled(run, task, check):
            due["outcome"] = min(check.at + task.interval, run.turn.stop_arrived + task.settle)
        elif check.status != "pass":
            due["outcome"] = check.at + (task.interval if action and not action.failure else task.window)
    if run.stopped or run.turn.idle or run.missed:
        return due
    if task.pins and (run.pins is None or run.pins.version != task.outcome_version):
        due["pins"] = 0
    if task.reachable:
        due["reachable"] = run.reach.at + task.interval if run.reach else 0
    if task.progress:
        reading = current_reading(run, task)
        outdated = reading is None or reading.quiet_s < task.window <= run.turn.quiet_s or loop_in_doubt(run, task)
        due["progress"] = 0 if outdated or not reading else reading.at + task.interval
    return due


def take_progress(run: RunRecord, task: Task, reading: Reading, now: float, downtime: Downtime) -> None:
    timers.advance(run, now, downtime)
    turn, earlier = run.turn, current_reading(run, task)
    if reading.version != task.progress_version or reading.at < turn.at:
        return
    if earlier is None:  # the first reading, or the first under a changed definition
        turn.best, turn.contents = None, []
        if turn.reading:
            turn.quiet_s = turn.age_s = 0
    if reading.content:  # going back to an earlier content is no gain
        reading.value = (turn.best or 0) + (reading.content not in turn.contents)
        turn.contents = [*(each for each in turn.contents if each != reading.content), reading.content][-_CONTENTS:]
    if reading.value is not None and timers.measure(run, reading.value, reading.at, task.window):
        # Only a gain between two readings after the run went down shows that something still works.
        run.gained_while_down |= bool(earlier and run.down_since is not None and earlier.at >= run.down_since)
    reading.quiet_s = turn.quiet_s
    turn.reading = reading


def take_check(run: RunRecord, check: Check) -> None:
    if check.stops == run.stops and check.at >= max(run.turn.at, run.turn.stop_arrived):
        run.turn.check = check


def take_result(
    run: RunRecord, task: Task, probe: Probe, result: Reading | Check | Pins, now: float, downtime: Downtime
) -> None:
    if isinstance(result, Check):
        take_check(run, result)
    elif isinstance(result, Pins):
        run.pins = result
    elif probe == "progress":
        take_progress(run, task, result, now, downtime)
    else:
        run.reach = result


def take_process(run: RunRecord, pid: int, state: ProcessState, now: float, downtime: Downtime) -> bool:
    """Whether anything changed."""
    process = run.processes.get(pid)
    if process is None or process.state in (state, "gone"):
        return False
    timers.advance(run, now, downtime)
    process.state, process.since = state, now
    if run.gone:
        lifecycle.forget_detected_waits(run)
    return True
