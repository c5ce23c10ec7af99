"""Whether a run can be reached: its events, its processes, and its reachability probe."""

from collections.abc import Callable

from watchd.orders import ProcessState, Reading
from watchd.runs.downtime import Downtime
from watchd.runs.ordering import Arrival
from watchd.runs.record import KEPT, Process, RunRecord
from watchd.tasks.task import Task

WORK = ("turn", "tool_start", "tool", "progress", "heartbeat")


def silence_of(run: RunRecord, downtime: Downtime) -> float:
    return max(0, downtime.uptime(run.liveness.contact_at, run.timers.clock) - run.timers.unread_s)


def why_down(run: RunRecord, task: Task, downtime: Downtime) -> str | None:
    signs = run.liveness
    if run.identity.missed:
        return None if run.stopped else "never_started"
    if signs.processes and "alive" not in (states := [each.state for each in signs.processes.values()]):
        return "process_stopped" if "stopped" in states else "process_gone"
    if task.reachable and signs.reach and signs.reach.value == 0:
        return "probe_failed"
    if signs.runtime_down:
        return "runtime_down"
    if task.heartbeat and not signs.exited and silence_of(run, downtime) > task.heartbeat:
        return "heartbeat_missed"
    return None


def take_event(arrival: Arrival, *, local: bool) -> None:
    run, event, signs = arrival.run, arrival.event, arrival.run.liveness
    signs.contact_at = arrival.now
    if signs.processes and event.kind in WORK:  # work after a process died shows that the process was not the run
        keep_processes(run, lambda each: each.state != "gone" or not arrival.after(each.since))
    elif event.kind == "start" and event.pid and local:
        living = [(pid, each) for pid, each in signs.processes.items() if each.state != "gone"]
        signs.processes = {**dict(living[-KEPT:]), event.pid: Process(event.born, since=arrival.now)}
        signs.exited = False
    elif event.kind == "reach":
        signs.runtime_down = not event.ok
    elif event.kind == "nudge_seen" and not arrival.is_late("nudge_seen"):
        signs.nudge_seen_at = arrival.now


def begin_execution(run: RunRecord, now: float) -> None:
    signs = run.liveness
    signs.arrived_at, signs.processes, signs.exited, signs.reach = now, {}, False, None


def take_exit(run: RunRecord, pid: int | None) -> bool:
    """Whether it was the last process that had the run open."""
    signs = run.liveness
    signs.processes.pop(pid or 0, None)
    if last := not pid or all(each.state == "gone" for each in signs.processes.values()):
        signs.processes, signs.exited = {}, True
    return last


def take_process(run: RunRecord, pid: int, state: ProcessState) -> None:
    run.liveness.processes[pid] = Process(run.liveness.processes[pid].born, state, run.timers.clock)


def keep_processes(run: RunRecord, wanted: Callable[[Process], bool]) -> None:
    run.liveness.processes = {pid: each for pid, each in run.liveness.processes.items() if wanted(each)}


def take_reach(run: RunRecord, reading: Reading) -> None:
    run.liveness.reach = reading


def take_outage(run: RunRecord, source_error: str | None, *, node_gone: bool, worker_gone: bool = False) -> None:
    """What keeps watchd from seeing the run from now on, if anything does."""
    signs = run.liveness
    signs.source_error, signs.node_gone, signs.worker_gone = source_error, node_gone, worker_gone


def living(run: RunRecord) -> list[tuple[int, float | None]]:
    """The pid and birth of each process that has been seen alive, and has not left."""
    return [(pid, it.born) for pid, it in run.liveness.processes.items() if it.state != "gone" and it.born is not None]
