"""What counts as progress: a probe's readings if the task has one, else the run's own numbers, else new steps."""

from dataclasses import replace

from watchd.orders import Reading
from watchd.rules.policy import LoopThresholds
from watchd.runs import cost, timers
from watchd.runs.ordering import Arrival
from watchd.runs.record import OpenTool, Progress, RunRecord
from watchd.tasks.task import Task

_CONTENTS = 64


def current_reading(run: RunRecord, task: Task) -> Reading | None:
    reading = run.progress.reading
    return reading if reading and reading.version == task.progress_version else None


def loop_in_doubt(run: RunRecord, task: Task) -> bool:
    """Where a probe measures progress, repetition is a loop only once the probe has looked and found no gain."""
    if not (task.progress and run.progress.loop.rule):
        return False
    reading = current_reading(run, task)
    return reading is None or reading.at < run.progress.looping_since


def expect_steps(run: RunRecord) -> None:
    """From now on a window without steps means no progress, not missing evidence."""
    run.progress.reports_steps = True


def take_step(arrival: Arrival, opened: OpenTool | None, thresholds: LoopThresholds) -> None:
    run, event, progress = arrival.run, arrival.event, arrival.run.progress
    name = event.name or (opened.name if opened else "tool")
    args = event.args or (opened.args if opened else None)
    if progress.loop.rule is None:
        progress.looping_since = arrival.now
    repeated = progress.loop.add(name, args, event.result, event.ok, thresholds)
    if repeated or progress.reports_progress or arrival.task.progress:
        timers.add_to_window(run, arrival.task, steps=1)
    else:
        _gain(run, arrival.task, 1, arrival.at, steps=1)


def take_value(arrival: Arrival) -> None:
    if arrival.event.value is not None and not arrival.task.progress:
        arrival.run.progress.reports_progress = True
        _measure(arrival.run, arrival.task, arrival.event.value, arrival.at)


def take_reading(run: RunRecord, task: Task, reading: Reading) -> None:
    progress, earlier = run.progress, current_reading(run, task)
    if reading.version != task.progress_version or reading.at < run.turn.at:
        return
    if earlier is None:  # the first reading, or the first under a changed definition
        progress.best, progress.contents = None, []
        if progress.reading:
            timers.restart(run)
    if content := reading.content:  # going back to an earlier content is no gain
        reading = replace(reading, value=(progress.best or 0) + (content not in progress.contents))
        progress.contents = [*(each for each in progress.contents if each != content), content][-_CONTENTS:]
    if reading.value is not None and _measure(run, task, reading.value, reading.at) and earlier:
        progress.gained_after = earlier.at
    progress.reading, progress.read_quiet_s = reading, run.timers.quiet_s


def _measure(run: RunRecord, task: Task, value: float, at: float) -> bool:
    """Takes a number that should rise. Only a new best is a gain, and the first is the baseline."""
    best = run.progress.best
    run.progress.best = value if best is None else max(best, value)
    if best is None or value <= best:
        return False
    _gain(run, task, value - best, at)
    run.progress.loop.clear()
    return True


def _gain(run: RunRecord, task: Task, amount: float, at: float, steps: int = 0) -> None:
    run.progress.last_gain, run.progress.gained_at = amount, at
    run.progress.gains += 1
    timers.add_to_window(run, task, amount, steps)
    cost.note_gain(run, amount)


def forget_baseline(run: RunRecord) -> None:
    run.progress.best = run.progress.reading = None


def begin_turn(run: RunRecord) -> None:
    run.progress = Progress(run.progress.reports_steps, run.progress.reports_progress, run.progress.gains)
