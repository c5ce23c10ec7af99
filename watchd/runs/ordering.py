"""Where an event belongs. Events come late and out of order, dated by clocks that may be wrong or coarse."""

from collections.abc import Callable
from dataclasses import dataclass

from watchd.events import Event
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task

_SKEW_S = 60
HISTORY_S = 3600  # what a source tells of later than this is no reason to act


@dataclass(slots=True)
class Arrival:
    """An event on its way into a run."""

    run: RunRecord
    task: Task
    event: Event
    at: float  # its date, or `now` if it has none
    now: float
    lag_s: float  # how old it is, if watchd read it from a source

    def is_late(self, kind: str) -> bool:
        """Whether the run has already been told of something that outdates an event of this kind."""
        return _LATE[kind](self)

    def after(self, moment: float | None) -> bool:
        return moment is None or self.event.at is None or self.at > moment or self.corrects(moment)

    def before(self, moment: float | None) -> bool:
        if moment is None or self.event.at is None:
            return False
        # A date in whole seconds may stand for any instant of that second.
        return self.at < (moment if self.at % 1 else moment // 1) and not self.corrects(moment)

    def corrects(self, moment: float) -> bool:
        """The sender's clock was ahead then, and is right now. Its later events must not all be taken for late ones."""
        lead = moment - self.now
        return lead > _SKEW_S and self.event.at is not None and self.at - self.now < lead / 2

    @property
    def happened_at(self) -> float:
        """Its date, but never in the future."""
        return min(self.at, self.now)

    @property
    def shows_a_clock_behind(self) -> bool:
        """It is just as old as the turn's first event was. In a backlog, the later events would be less so."""
        turn, age = self.run.turn, self.now - self.at
        return age > _SKEW_S and self.now - turn.arrived_at > 1 and abs(age - (turn.arrived_at - turn.at)) < 1

    @property
    def stopped_at(self) -> float | None:
        return self.run.turn.stop.at if self.run.turn.stop else None

    @property
    def is_of_earlier_turn(self) -> bool:
        return bool(self.run.turn.number) and self.before(self.run.turn.at)


def is_forgotten(run: RunRecord, event: Event, before: float) -> bool:
    """Whether it is from a time that the run has been told of, and from which no event's id is remembered."""
    if event.at is None or event.at > before or run.liveness.arrived_at >= before:
        return False
    return event.at <= max(run.turn.stepped_at, run.turn.stop.at if run.turn.stop else 0)


def _stop(arrival: Arrival) -> bool:
    turn = arrival.run.turn
    return arrival.before(turn.stepped_at) or bool(turn.stop and not turn.stop.guessed and arrival.before(turn.stop.at))


def _wait(arrival: Arrival) -> bool:
    if arrival.event.key:  # a detected wait ends when the run stops
        stop = arrival.run.turn.stop
        explains_it = arrival.event.outlasts_error and stop and stop.how == "error"
        return arrival.is_of_earlier_turn or (arrival.before(arrival.stopped_at) and not explains_it)
    waits = arrival.run.waits
    overtaken = "" in waits.open and arrival.before(waits.open[""].at)  # its resume would end the later wait too
    return arrival.is_of_earlier_turn or arrival.before(waits.resumed_at) or overtaken


def _nudge_seen(arrival: Arrival) -> bool:
    incident = arrival.run.incident
    return not (incident and incident.action) or arrival.before(incident.action.execution.started_at)


_LATE: dict[str, Callable[[Arrival], bool]] = {
    "turn": lambda arrival: arrival.before(max(arrival.run.turn.stepped_at, arrival.stopped_at or 0)),
    "step": lambda arrival: arrival.is_of_earlier_turn or not arrival.after(arrival.stopped_at),
    "stop": _stop,
    "idle": lambda arrival: arrival.before(arrival.run.turn.stepped_at),
    "wait": _wait,
    "resume": lambda arrival: arrival.before(arrival.run.waits.resumed_at),
    "nudge_seen": _nudge_seen,
}
