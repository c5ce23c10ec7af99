"""A run's clocks: those of its turn, and one for each tool call under way. Only `advance` moves them forward."""

from math import inf

from watchd.runs import liveness, service, waits
from watchd.runs.downtime import Downtime
from watchd.runs.identity import can_claim
from watchd.runs.ordering import Arrival
from watchd.runs.record import KEPT, OpenTool, RunRecord, Slice, Wait
from watchd.tasks.task import Task

_SLICES = 10
_INSTANT_S = 0.001


def advance(run: RunRecord, task: Task, now: float, downtime: Downtime) -> None:
    """Call it before anything changes the run, and before judging it.

    It stops at each moment at which time alone starts or stops a clock, so one call gives the same result as many.
    """
    timers = run.timers
    if timers.clock < now and _is_plainly_at_work(run, task, now, downtime):
        seconds, timers.clock = now - timers.clock, now
        timers.worked_s += seconds
        timers.age_s += seconds
        timers.quiet_s += seconds
        return
    _pass_thresholds(run, task, downtime)
    while timers.clock < now:
        ahead = seconds_to_threshold(run, task, downtime)
        until = now if ahead > now - timers.clock else min(now, downtime.after_uptime(timers.clock, ahead))
        _count(run, task, until, downtime)
        _pass_thresholds(run, task, downtime)
    timers.clock = now


def _is_plainly_at_work(run: RunRecord, task: Task, until: float, downtime: Downtime) -> bool:
    """Whether all its clocks run until then, and none nears a threshold. That is so between most events."""
    timers, signs = run.timers, run.liveness
    if run.turn.stop or run.waits.open or run.waits.idle or run.service or task.heartbeat or signs.source_error:
        return False
    if timers.down_since is not None or (downtime.periods and downtime.latest[1] > timers.clock):
        return False
    margin = task.window - 1  # for rounding
    for tool in timers.tools.values():
        if tool.awaited or until - tool.since >= margin or timers.quiet_s + until - timers.clock >= margin:
            return False
    return not liveness.why_down(run, task, downtime)


def seconds_to_threshold(run: RunRecord, task: Task, downtime: Downtime) -> float:
    timers, readable, ahead = run.timers, not run.liveness.source_error, []
    if run.waits.open:
        ahead += [_seconds_left(each, task, timers.clock, downtime) for each in _left_running(run, task)]
    elif timers.tools and readable:
        ahead += [task.window - downtime.uptime(each.since, timers.clock) for each in timers.tools.values()]
        if _is_aging(run):
            ahead.append(task.window - timers.quiet_s)
    if task.heartbeat and readable:
        ahead.append(liveness.allowed_silence(run, task, downtime) - liveness.silence_of(run, downtime) + _INSTANT_S)
    return min([max(each, _INSTANT_S) for each in ahead if each > 0], default=inf) if ahead else inf


def _is_aging(run: RunRecord) -> bool:
    timers = run.timers
    long_tool = timers.tools and any(tool.awaited and not tool.repeats for tool in timers.tools.values())
    return not (run.waits.open or run.waits.idle or run.turn.stop or long_tool or timers.down_since is not None)


def _count(run: RunRecord, task: Task, until: float, downtime: Downtime) -> None:
    timers = run.timers
    since, timers.clock = timers.clock, until
    seconds = downtime.uptime(since, until)
    if not (run.turn.stop or run.waits.idle) or (run.cap.wrapper == "command" and not run.identity.always_on):
        asking_until = waits.for_a_person_until(run, task, downtime) if run.waits.open else 0
        timers.worked_s += seconds if asking_until <= since else downtime.uptime(min(asking_until, until), until)
    if run.liveness.source_error:
        timers.unread_s += seconds
        for tool in timers.tools.values():
            tool.since += seconds
    elif _is_aging(run):
        timers.age_s += seconds
        timers.quiet_s += seconds
    if run.waits.open:
        timers.waited_s += seconds if run.is_waiting else 0
        for tool in timers.tools.values():
            tool.since = until  # a tool has not been running while it waited for permission


def _pass_thresholds(run: RunRecord, task: Task, downtime: Downtime) -> None:
    timers, now = run.timers, run.timers.clock
    if not liveness.why_down(run, task, downtime):
        timers.down_since = None
    elif timers.down_since is None:
        timers.down_since = now
    if run.service:
        service.note_state(run, task, downtime)
    for tool in timers.tools.values():
        # A window that runs out during a tool is the tool's doing, unless the run was already going in circles.
        ran_out = tool.quiet_s < task.window <= timers.quiet_s and not (tool.repeats and run.progress.loop.streak)
        if not tool.awaited and (ran_out or (not run.waits.open and downtime.uptime(tool.since, now) >= task.window)):
            tool.awaited, refund = True, 0 if tool.repeats else max(0, timers.quiet_s - tool.quiet_s)
            timers.quiet_s, timers.age_s = timers.quiet_s - refund, timers.age_s - refund
    if run.waits.open:
        # What a person's chat leaves running for that long is a server, or was called off. It is not overdue.
        servers = [each for each in _left_running(run, task) if _seconds_left(each, task, now, downtime) <= 0]
        if servers:
            waits.keep(run, lambda wait: wait not in servers)
            waits.set_idle(run, idle=True)


def _left_running(run: RunRecord, task: Task) -> list[Wait]:
    detected = [wait for wait in run.waits.open.values() if wait.kind == "background" and not wait.declared]
    return [] if can_claim(run, task) else detected


def _seconds_left(wait: Wait, task: Task, now: float, downtime: Downtime) -> float:
    return task.wait_due - downtime.uptime(wait.since, now) if wait.due is None else wait.due - now


def note_contact(run: RunRecord) -> None:
    run.timers.unread_s = 0


def restart(run: RunRecord) -> None:
    """The window begins again. What was done in it so far still counts, if the turn is the same."""
    run.timers.age_s = run.timers.quiet_s = 0


def begin_turn(run: RunRecord) -> None:
    run.timers.age_s, run.timers.quiet_s, run.timers.slices = 0, 0, []


def add_to_window(
    run: RunRecord, task: Task, gain: float = 0, steps: int = 0, calls: int = 0, tokens: int = 0, usd: float = 0
) -> None:
    timers = run.timers
    if not timers.slices or timers.age_s - timers.slices[-1].first > task.window / _SLICES:
        timers.slices = [*timers.slices[-_SLICES:], Slice(timers.age_s, timers.age_s)]
    latest = timers.slices[-1]
    latest.last, latest.gain, latest.tool_calls = timers.age_s, latest.gain + gain, latest.tool_calls + steps
    latest.model_calls += calls
    latest.tokens += tokens
    latest.cost_usd += usd
    if gain:
        timers.quiet_s = 0
        for tool in timers.tools.values():  # a run that gains is not waiting for them, and their results may be lost
            tool.quiet_s, tool.since, tool.awaited = 0, timers.clock, False


def open_tool(arrival: Arrival) -> None:
    run, event, name = arrival.run, arrival.event, arrival.event.name or "tool"
    tool = OpenTool(name, event.args, arrival.now, run.progress.loop.has_called(name, event.args), run.timers.quiet_s)
    tools = run.timers.tools
    while len(tools) > KEPT:
        del tools[next(iter(tools))]
    tools[event.call or ""] = tool


def close_tool(run: RunRecord, call: str | None) -> OpenTool | None:
    opened = run.timers.tools.pop(call or "", None)
    if call and not opened:
        run.timers.closed_calls = [*run.timers.closed_calls[-KEPT:], call]
    return opened


def forget_tools(run: RunRecord) -> None:
    run.timers.tools.clear()
