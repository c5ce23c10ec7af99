"""Folds events into a run. They may come late or out of order; the caller has dropped the repeats."""

from collections.abc import Callable
from dataclasses import dataclass

from watchd.events import Event, Sender
from watchd.runs import lifecycle, timers
from watchd.runs.downtime import Downtime
from watchd.runs.record import OpenTool, Process, RunRecord, Turn, Wait
from watchd.tasks.task import Catalog

_KEPT = 32  # of each thing that a sender could pile up without end
_SKEW_S = 60
_WORK = ("turn", "tool_start", "tool", "progress", "heartbeat")
_NEWS = (*_WORK, "claim", "end", "wait")


def new_run(event: Event, sender: Sender, now: float) -> RunRecord:
    at = now if event.at is None else min(event.at, now)
    return RunRecord(event.run, sender.runtime, sender.version, at, now, now, now, Turn(at), local=sender.local)


def fold(run: RunRecord, event: Event, sender: Sender, now: float, catalog: Catalog, downtime: Downtime) -> None:
    timers.advance(run, now, downtime)
    run.contact_at, run.unread_s = now, 0
    run.followed &= sender.followed
    run.reports_steps |= event.reports_steps
    if sender.runtime == run.runtime:
        run.adapter = sender.version
    if event.kind == "start":
        _describe(run, event, sender, now)
    if event.retry_of != run.id:
        run.retry_of = run.retry_of or event.retry_of
    named = run.named_task is None and event.task is not None
    if named:
        run.named_task = event.task
    if named or event.kind == "start" or run.verdict is None:
        catalog.assign(run)
    arrival = _Arrival(run, event, now, catalog)
    if run.processes and event.kind in _WORK:
        # Work after a process died shows that the process was not the run.
        run.processes = {
            pid: each for pid, each in run.processes.items() if each.state != "gone" or not arrival.after(each.since)
        }
    if event.kind in (("turn",) if run.dismissed else _NEWS) and arrival.after(run.turn.stopped_at):
        run.closed = run.dismissed = False
    if handle := _HANDLERS.get(event.kind):
        stops_before = run.stops
        handle(arrival)
        if run.stops != stops_before:
            run.turn.stop_lag_s = now - arrival.at if sender.followed else 0
            run.turn.stop_outcome = catalog.task_of(run).outcome_version


@dataclass(slots=True)
class _Arrival:
    run: RunRecord
    event: Event
    now: float
    catalog: Catalog

    @property
    def at(self) -> float:
        return self.now if self.event.at is None else self.event.at

    @property
    def window(self) -> float:
        return self.catalog.task_of(self.run).window

    def after(self, moment: float | None) -> bool:
        return moment is None or self.event.at is None or self.event.at > moment or self._clock_was_ahead(moment)

    def before(self, moment: float | None) -> bool:
        at = self.event.at
        # A date in whole seconds may stand for any instant of that second.
        earlier = moment is not None and at is not None and at < (moment if at % 1 else moment // 1)
        return earlier and not self._clock_was_ahead(moment or 0)

    def _clock_was_ahead(self, moment: float) -> bool:
        """The sender has put its clock right since, and its later events must not all be taken for late ones."""
        lead = moment - self.now
        return lead > _SKEW_S and self.at - self.now < lead / 2

    def is_current_step(self) -> bool:
        """Whether the event belongs to the turn in hand. If it is dated after a claim, it reopens the run."""
        turn = self.run.turn
        if (turn.number and self.before(turn.at)) or not self.after(turn.stopped_at):
            if turn.check and self.at > turn.check.at:  # the check was for an earlier claim, and missed this step
                turn.check = None
            return False
        lifecycle.reopen(self.run)
        put_right = self.event.at is not None and self._clock_was_ahead(turn.stepped_at)
        turn.stepped_at = self.at if put_right else max(turn.stepped_at, self.at)
        return True

    def is_current_stop(self) -> bool:
        turn = self.run.turn
        guessed = turn.end_reason == lifecycle.EXITED
        return not self.before(turn.stepped_at) and (guessed or not self.before(turn.stopped_at))


def _describe(run: RunRecord, event: Event, sender: Sender, now: float) -> None:
    if run.workdir is None and event.workdir:
        run.workdir, run.local = event.workdir, sender.local
    run.host = run.host or event.host
    run.interactive |= bool(event.interactive)
    run.labels = dict(list({**run.labels, **(event.labels or {})}.items())[:_KEPT])
    run.route.update(event.route or {})
    run.stages = [*run.stages, *(event.stages or ())][-_KEPT:]
    if event.evidence and event.evidence not in run.evidence:
        run.evidence = [*run.evidence[-4:], event.evidence]
    if event.at is not None:
        run.started_at = min(run.started_at, event.at)
        if not run.turn.reported:
            run.turn.at = min(run.turn.at, event.at)
    if event.pid and sender.local:
        living = [(pid, each) for pid, each in run.processes.items() if each.state != "gone"]
        run.processes = {**dict(living[-_KEPT:]), event.pid: Process(event.born, since=now)}
        run.exited = False


def _turn(arrival: _Arrival) -> None:
    run, turn = arrival.run, arrival.run.turn
    if arrival.before(max(turn.stepped_at, turn.stopped_at or 0)):
        _late_turn(arrival)
        return
    if arrival.event.retry_of or (run.incident and run.incident.executing):
        arrival.is_current_step()  # a retry's request must not refill the attempts
        return
    run.turn = Turn(min(arrival.at, arrival.now), turn.number + 1, reported=True, stepped_at=arrival.at)
    run.turn.resumed_at = turn.resumed_at  # it may have overtaken the turn and its own wait
    _end_earlier_waits(arrival)
    run.tools.clear()


def _late_turn(arrival: _Arrival) -> None:
    """Its steps came first. It may be a second report of the turn in hand, so it refills no attempts."""
    turn, at = arrival.run.turn, min(arrival.at, arrival.now)
    if arrival.event.retry_of or (turn.reported and at <= turn.at):
        return
    if at > turn.at and not arrival.run.stopped:  # its progress must not be measured against an earlier turn's
        turn.best, turn.reading, turn.age_s, turn.quiet_s, turn.slices = None, None, 0, 0, []
    turn.at, turn.reported, turn.check = at, True, None  # what passed may be an earlier turn's result
    _end_earlier_waits(arrival)


def _end_earlier_waits(arrival: _Arrival) -> None:
    arrival.run.waits = {key: wait for key, wait in arrival.run.waits.items() if arrival.before(wait.at)}


def _tool_start(arrival: _Arrival) -> None:
    run, event = arrival.run, arrival.event
    run.reports_steps = True
    call, name = event.call or "", event.name or "tool"
    if call not in run.closed_calls and call not in run.tools and arrival.is_current_step():
        tool = OpenTool(name, event.args, arrival.now, run.turn.loop.has_called(name, event.args), run.turn.quiet_s)
        run.tools = {**dict(list(run.tools.items())[-_KEPT:]), call: tool}


def _tool(arrival: _Arrival) -> None:
    run, event = arrival.run, arrival.event
    run.reports_steps = True
    run.totals.tool_calls += 1
    opened = run.tools.pop(event.call or "", None)
    if event.call and not opened:
        run.closed_calls = [*run.closed_calls[-_KEPT:], event.call]
    if not arrival.is_current_step():
        return
    name = event.name or (opened.name if opened else "tool")
    args = event.args or (opened.args if opened else None)
    timers.current_slice(run.turn, arrival.window).tool_calls += 1
    if run.turn.loop.rule is None:
        run.turn.looping_since = arrival.now
    repeated = run.turn.loop.add(name, args, event.result, event.ok, arrival.catalog.policy_of(run).loop)
    if not (repeated or run.reports_progress or arrival.catalog.task_of(run).progress):
        timers.gain(run, 1, arrival.at, arrival.window)


def _progress(arrival: _Arrival) -> None:
    run, value = arrival.run, arrival.event.value
    if arrival.is_current_step() and value is not None and not arrival.catalog.task_of(run).progress:
        run.reports_progress = True
        timers.measure(run, value, arrival.at, arrival.window)


def _usage(arrival: _Arrival) -> None:
    arrival.run.usage_at = arrival.now
    add = timers.add_usage if arrival.event.kind == "usage" else timers.add_cost
    add(arrival.run, arrival.event, arrival.at, arrival.window)


def _wait(arrival: _Arrival) -> None:
    run, event = arrival.run, arrival.event
    declared = not event.key
    over_at = run.turn.resumed_at if declared else run.turn.stopped_at
    earlier = run.waits.get(event.key)
    if (run.turn.number and arrival.before(run.turn.at)) or arrival.before(over_at):
        return
    if earlier and declared and arrival.before(earlier.at):  # its resume would end the later wait too
        return
    if not declared and event.dependency == "background":
        arrival.is_current_step()  # another channel may have taken the same stop for a claim
    due = event.due if event.due_in is None else arrival.now + event.due_in
    since = earlier.since if earlier and earlier.kind == event.dependency else arrival.now
    run.waits[event.key] = Wait(
        event.dependency, arrival.at, since, declared, event.reason, event.owner, due, event.outlasts_error
    )
    if len(run.waits) > _KEPT:
        del run.waits[next(key for key, wait in run.waits.items() if not wait.declared)]


def _resume(arrival: _Arrival) -> None:
    run = arrival.run
    run.turn.idle = False
    if not (arrival.event.key or arrival.before(run.turn.resumed_at)):
        run.turn.resumed_at = arrival.event.at
    run.waits = {
        key: wait for key, wait in run.waits.items() if not key.startswith(arrival.event.key) or arrival.before(wait.at)
    }


def _stop(arrival: _Arrival) -> None:
    event = arrival.event
    if not arrival.is_current_stop():
        return
    if event.kind == "claim" or event.status == "ok":
        lifecycle.claim(arrival.run, arrival.at, arrival.now, ended=event.kind == "end")
        arrival.run.turn.maybe_paused = event.maybe_paused
    else:
        lifecycle.end(arrival.run, event.status, event.reason, arrival.at, arrival.now)


def _idle(arrival: _Arrival) -> None:
    if arrival.run.interactive and not arrival.before(arrival.run.turn.stepped_at):
        arrival.run.turn.idle = True
        arrival.run.tools.clear()


def _reach(arrival: _Arrival) -> None:
    arrival.run.runtime_down = not arrival.event.ok


def _nudge_seen(arrival: _Arrival) -> None:
    action = arrival.run.incident and arrival.run.incident.action
    if action and action.execution.result == "sent" and not arrival.before(action.execution.started_at):
        action.execution.result = "seen"


_HANDLERS: dict[str, Callable[[_Arrival], None]] = {
    "turn": _turn,
    "tool_start": _tool_start,
    "tool": _tool,
    "progress": _progress,
    "usage": _usage,
    "cost": _usage,
    "wait": _wait,
    "resume": _resume,
    "claim": _stop,
    "end": _stop,
    "idle": _idle,
    "exit": lambda arrival: lifecycle.leave(arrival.run, arrival.event.pid, arrival.at, arrival.now),
    "reach": _reach,
    "nudge_seen": _nudge_seen,
}
