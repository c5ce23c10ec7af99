"""Which probes a run needs now, and where their results go."""

from dataclasses import replace

from watchd.orders import Check, Probe, ProbeOrder, ProbeResult, ProcessState, Reading
from watchd.runs import lifecycle, liveness, outcome, progress, timers
from watchd.runs.downtime import Downtime
from watchd.runs.identity import directory_of, first_directory_of
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task


def probes_due(run: RunRecord, task: Task) -> dict[Probe, float]:
    """When each probe that the run has a use for should next begin."""
    due: dict[Probe, float] = {}
    if outcome.has_outcome_to_check(run, task) and not run.waits.open:
        check = outcome.current_check(run, task)
        action = run.incident and run.incident.action
        if check is None:
            due["outcome"] = 0
        elif not outcome.is_settled(run, task, check):
            due["outcome"] = min(check.at + task.interval, run.turn.checkable_at + task.settle)
        elif check.status != "pass":
            due["outcome"] = check.at + (task.interval if action and not action.failure else task.window)
    if run.turn.stop or run.waits.idle or run.identity.missed:
        return due
    if task.pins and (run.outcome.pins is None or run.outcome.pins.version != task.outcome_version):
        due["pins"] = 0
    if task.reachable:
        due["reachable"] = run.liveness.reach.at + task.interval if run.liveness.reach else 0
    if task.progress:
        reading = progress.current_reading(run, task)
        outdated = run.progress.read_quiet_s < task.window <= run.timers.quiet_s or progress.loop_in_doubt(run, task)
        due["progress"] = 0 if outdated or not reading else reading.at + task.interval
    return due


def probes_older_than(run: RunRecord, task: Task, moment: float) -> set[Probe]:
    """Those that could change the verdict, and have not looked since then."""
    latest: dict[Probe, Check | Reading | None] = {}
    if outcome.has_outcome_to_check(run, task):
        latest["outcome"] = outcome.current_check(run, task)
    if task.progress and not run.stopped:
        latest["progress"] = progress.current_reading(run, task)
    if task.reachable and not run.stopped:
        latest["reachable"] = run.liveness.reach
    return {probe for probe, found in latest.items() if (found.at if found else 0) < moment}


def take_result(run: RunRecord, task: Task, result: ProbeResult, now: float, downtime: Downtime) -> None:
    order, found = result.order, result.found
    timers.advance(run, task, now, downtime)
    if order.probe != "pins" and (order.since, order.directory) != (run.turn.at, directory_of(run, task)):
        return  # it was asked about another turn, or the agent has moved since
    if not isinstance(found, Reading):
        outcome.take(run, found)
    elif order.probe == "progress":
        progress.take_reading(run, task, found)
    else:
        liveness.take_reach(run, found)


def take_process(run: RunRecord, task: Task, pid: int, state: ProcessState, now: float, downtime: Downtime) -> bool:
    """Whether anything changed."""
    process = run.liveness.processes.get(pid)
    if process is None or process.state in (state, "gone"):
        return False
    timers.advance(run, task, now, downtime)
    liveness.take_process(run, pid, state)
    if run.gone:
        lifecycle.forget_what_dies_with_the_process(run)
    return True


def order_for(probe: Probe, run: RunRecord, task: Task, now: float) -> ProbeOrder:
    pins, where = run.outcome.pins.digests if run.outcome.pins else {}, directory_of(run, task)
    times = now, run.turn.at, run.identity.started_at
    order = ProbeOrder(probe, run.id, run.task, task.version_for(probe), where, *times, run.turn.stops, pins)
    return replace(order, first_directory=first_directory_of(run, task))
