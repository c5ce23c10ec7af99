"""Which probes a run needs now, and where their results go."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

from watchd.orders import Check, Probe, ProbeOrder, ProbeResult, ProcessState, Reading
from watchd.runs import lifecycle, liveness, outcome, progress, results, service, timers
from watchd.runs.downtime import Downtime
from watchd.runs.identity import directory_of, first_directory_of, take_branch, values_of
from watchd.runs.record import RunRecord
from watchd.tasks.task import RUNTIME, Task


def probes_due(run: RunRecord, task: Task, downtime: Downtime, asked: Iterable[Probe] = ()) -> dict[Probe, float]:
    """When each probe that the run has a use for should next begin. Those that were `asked` for are due now."""
    due = by_the_clock(run, task) | dict.fromkeys(asked, 0.0)
    reading = run.progress.reading
    # What these find may be the work of runs that came while watchd was down, so those are heard first.
    known_at: dict[Probe, float] = {"outcome": outcome.checkable_since(run), "progress": reading.at if reading else inf}
    for probe, moment in known_at.items():
        if probe in due and moment < downtime.latest[1]:
            due[probe] = max(due[probe], downtime.caught_up_at)
    return due


def by_the_clock(run: RunRecord, task: Task) -> dict[Probe, float]:
    if run.service:
        return {} if (at := service.next_probe_at(run, task)) is None else {"reachable": at}
    due: dict[Probe, float] = {}
    if (moment := outcome.next_check_at(run, task)) is not None:
        due["outcome"] = moment
    if run.turn.stop or run.waits.idle or run.identity.missed:
        return due
    if task.pins and (run.outcome.pins is None or run.outcome.pins.version != task.outcome_version):
        due["pins"] = 0
    if task.reachable:
        due["reachable"] = run.liveness.reach.at + task.interval if run.liveness.reach else 0
    if task.progress:
        reading = progress.current_reading(run, task)
        outdated = run.progress.read_quiet_s < task.window <= run.timers.quiet_s or progress.loop_in_doubt(run, task)
        # Only two readings after a run went down can show whether its work goes on.
        outdated = outdated or bool(reading and reading.at < (run.timers.down_since or 0))
        due["progress"] = 0 if outdated or not reading else reading.at + task.interval
    return due


def probes_older_than(run: RunRecord, task: Task, moment: float) -> set[Probe]:
    """Those that could change the verdict, and have not looked since then."""
    latest: dict[Probe, Check | Reading | None] = {}
    check = outcome.current_check(run, task)
    if outcome.has_outcome_to_check(run, task) and not (check and check.judged):  # a judge is asked once
        latest["outcome"] = check
    if task.progress and not run.stopped:
        latest["progress"] = progress.current_reading(run, task)
    if task.reachable and not run.stopped:
        latest["reachable"] = run.liveness.reach
    return {probe for probe, found in latest.items() if (found.at if found else 0) < moment}


def take_result(
    run: RunRecord, task: Task, result: ProbeResult, now: float, downtime: Downtime, *, shared: bool = False
) -> None:
    """`shared`: since the last reading of its progress, another run may have added to it."""
    order, found = result.order, result.found
    timers.advance(run, task, now, downtime)
    if order.probe != "pins" and (order.since, order.directory) != (run.turn.at, directory_of(run, task)):
        return  # it was asked about another turn, or the agent has moved since
    if not results.stands(run):
        outcome.take_host(run, result.host)
        take_branch(run, result.branch if run.identity.local else None)
    if not isinstance(found, Reading):
        outcome.take(run, task, found)
    elif order.probe == "progress":
        progress.take_reading(run, task, found, shared=shared)
    else:
        liveness.take_reach(run, task, found)


def take_process(run: RunRecord, task: Task, pid: int, state: ProcessState, now: float, downtime: Downtime) -> bool:
    """Whether anything changed."""
    process = run.liveness.processes.get(pid)
    if process is None or process.state in (state, "gone"):
        return False
    timers.advance(run, task, now, downtime)
    liveness.take_process(run, pid, state)
    if run.gone:
        lifecycle.take_death(run, task, now)
    return True


def order_for(probe: Probe, run: RunRecord, task: Task, now: float) -> ProbeOrder:
    pins, where = run.outcome.pins.digests if run.outcome.pins else {}, directory_of(run, task)
    times = now, run.turn.at, run.identity.started_at
    order = ProbeOrder(probe, run.id, run.task, task.version_for(probe), where, *times, run.turn.stops, pins)
    who, urgent = run.identity, probe == "outcome" and outcome.current_check(run, task) is None
    elsewhere = None if who.local or who.missed or run.service else who.host or ""
    first, values = first_directory_of(run, task), values_of(run, task)
    runtime = who.runtime if task.reachable is RUNTIME else None
    return replace(order, first_directory=first, run_host=elsewhere, urgent=urgent, values=values, runtime=runtime)
