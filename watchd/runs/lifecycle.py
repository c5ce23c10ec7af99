"""How a run's turn begins, stops and starts again, and how the run opens and closes."""

from dataclasses import replace

from watchd.events import Event, Sender
from watchd.runs import cost, liveness, outcome, progress, timers, waits
from watchd.runs.ordering import Arrival
from watchd.runs.record import Identity, Liveness, RunRecord, Stop, Timers, Turn

_NEWS = (*liveness.WORK, "claim", "end", "wait")


def new_run(name: str, identity: Identity, now: float) -> RunRecord:
    return RunRecord(name, identity, Turn(identity.started_at), Liveness(now, now), Timers(now))


def run_for(event: Event, sender: Sender, now: float) -> RunRecord:
    at = now if event.at is None else min(event.at, now)
    return new_run(event.run, Identity(sender.runtime, sender.version, at, sender.local), now)


def close(run: RunRecord, *, dismissed: bool) -> None:
    run.closed, run.dismissed = True, dismissed


def open_on_news(arrival: Arrival) -> None:
    run = arrival.run
    if arrival.event.kind in (("turn",) if run.dismissed else _NEWS) and arrival.after(arrival.stopped_at):
        run.closed = run.dismissed = False


def take_start(arrival: Arrival) -> None:
    turn = arrival.run.turn
    if arrival.event.at is not None and not turn.reported:
        turn.at = min(turn.at, arrival.at)


def take_turn(arrival: Arrival) -> None:
    run, earlier = arrival.run, arrival.run.turn
    if arrival.is_late("turn"):
        _late_turn(arrival)
    elif arrival.event.retry_of or (run.incident and run.incident.executing):
        take_step(arrival)  # a retry's request must not refill the attempts
    else:
        run.turn = Turn(min(arrival.at, arrival.now), earlier.number + 1, True, arrival.at, stops=earlier.stops)
        timers.begin_turn(run)
        timers.forget_tools(run)
        progress.begin_turn(run)
        cost.begin_turn(run)
        outcome.forget_check(run)
        run.handling.begin_turn()
        waits.keep(run, lambda wait: arrival.before(wait.at))
        waits.set_idle(run, idle=False)


def _late_turn(arrival: Arrival) -> None:
    """Its steps came first. It may be a second report of the turn in hand, so it refills no attempts."""
    run, turn, at = arrival.run, arrival.run.turn, min(arrival.at, arrival.now)
    if arrival.event.retry_of or (turn.reported and at <= turn.at):
        return
    if at > turn.at and not turn.stop:  # its progress must not be measured against an earlier turn's
        progress.forget_baseline(run)
        timers.begin_turn(run)
    turn.at, turn.reported = at, True
    outcome.forget_check(run)  # what passed may be an earlier turn's result
    waits.keep(run, lambda wait: arrival.before(wait.at))


def take_step(arrival: Arrival) -> bool:
    """Whether the step belongs to the turn in hand. If it is dated after a stop, the turn goes on."""
    run, turn, check = arrival.run, arrival.run.turn, arrival.run.outcome.check
    if arrival.is_late("step"):
        if check and arrival.at > check.at:  # the check was for an earlier claim, and missed this step
            outcome.forget_check(run)
        return False
    if turn.stop or (turn.retried and check and check.status == "pass"):
        turn.stop, turn.retried = None, False
        outcome.forget_check(run)
    if arrival.at > turn.stepped_at or arrival.corrects(turn.stepped_at):
        turn.stepped_at = arrival.at
    return True


def take_stop(arrival: Arrival) -> None:
    event = arrival.event
    if not arrival.is_late("stop"):
        stop = Stop(arrival.at, "claim" if event.kind == "claim" else event.status, maybe_paused=event.maybe_paused)
        _stop_on(arrival, stop if stop.claimed else replace(stop, reason=event.reason))


def take_exit(arrival: Arrival) -> None:
    """A process left in good order. What that means depends on what the run was doing."""
    run, interactive = arrival.run, arrival.run.identity.interactive
    detected = {wait.kind for wait in run.waits.open.values() if not wait.declared}
    if not liveness.take_exit(run, arrival.event.pid) or ("rate_limit" in detected and not interactive):
        return  # a usage limit is no crash: the run waits for the provider
    forget_what_dies_with_the_process(run)
    if run.stopped:
        return
    if interactive or "background" in detected:
        _stop_on(arrival, Stop(arrival.at, "cancelled" if interactive else "claim"))
    else:
        _stop_on(arrival, Stop(arrival.at, "error", "it exited before it finished", guessed=True))


def _stop_on(arrival: Arrival, new: Stop) -> None:
    stop(arrival.run, replace(new, lag_s=arrival.lag_s, outcome=arrival.task.outcome_version), arrival.now)


def stop(run: RunRecord, new: Stop, now: float) -> None:
    """Two channels may report one stop. Only a new one outdates the outcome check."""
    turn, earlier, check = run.turn, run.turn.stop, run.outcome.check
    if earlier and not (new.claimed or new.reason):
        new = replace(new, reason=earlier.reason, guessed=earlier.guessed)
    verified = check and check.stops == turn.stops and check.status == "pass"
    if earlier and (earlier.claimed and verified if new.claimed else earlier.how == new.how):
        # A claim takes the later date, in case it belongs to a turn that is still on its way.
        turn.stop = replace(new, at=new.at if new.claimed else earlier.at, lag_s=earlier.lag_s, outcome=earlier.outcome)
    else:
        turn.stop, turn.stops, turn.checkable_at = new, turn.stops + 1, now
        timers.forget_tools(run)
    if not new.claimed:
        waits.keep(run, lambda wait: wait.outlasts_error and new.how == "error")


def forget_what_dies_with_the_process(run: RunRecord) -> None:
    """A prompt or a tool does. A declared wait does not."""
    waits.keep(run, lambda wait: wait.declared)
    timers.forget_tools(run)


def begin_recheck(run: RunRecord, now: float) -> None:
    """An action has run, and may have brought the outcome about."""
    run.turn.retried, run.turn.checkable_at = True, now
    outcome.forget_check(run)


def end_recheck(run: RunRecord) -> None:
    run.turn.retried = False
