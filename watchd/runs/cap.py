"""Counts what a run uses of its cap.

The count goes on through turns that follow one another, so that an agent cannot pass its cap in many small ones.
"""

from watchd.events import OWN_CAP
from watchd.runs import liveness
from watchd.runs.cap_record import CapUse
from watchd.runs.ordering import HISTORY_S, Arrival
from watchd.runs.record import RunRecord, Stop
from watchd.tasks.task import Task

_REST_S = 600  # after it, a turn is another piece of work, as with a session that a timer wakes each night
_SUMMING_UP_S = 2  # an agent may report its usage right after its claim


def note_event(arrival: Arrival) -> None:
    use = arrival.run.cap
    use.since, use.old = use.since or arrival.happened_at, arrival.lag_s > HISTORY_S
    if not arrival.run.stopped:
        use.calls_after_claim = None


def note_usage(arrival: Arrival, usd: float) -> None:
    use, event = arrival.run.cap, arrival.event
    if arrival.lag_s > 0 and arrival.at < use.since - 1:  # a source reads a resumed session from its beginning
        use.usd += usd
    if arrival.run.stopped and event.kind == "usage" and event.calls and arrival.after(arrival.stopped_at):
        use.calls_after_claim = (use.calls_after_claim or [arrival.now])[0], arrival.now


def begin_turn(arrival: Arrival, *, new_execution: bool) -> None:
    """Call it while the earlier turn is still in place. Whoever goes on after a cap's stop has a whole cap again."""
    run, stop = arrival.run, arrival.run.turn.stop
    if new_execution or run.is_capped or (stop and arrival.at - stop.at >= _REST_S):
        run.cap = CapUse(arrival.happened_at, run.cost.totals.cost_usd or 0, run.timers.worked_s, run.cap.old)


def note_end(run: RunRecord) -> None:
    if run.cap.reached and run.is_capped:
        run.cap.reached.obeyed = True


def spent(run: RunRecord) -> float:
    return round((run.cost.totals.cost_usd or 0) - run.cap.usd, 6)


def worked_s(run: RunRecord) -> float:
    return run.timers.worked_s - run.cap.worked_s


def own_cap_usd(run: RunRecord) -> float | None:
    return float(run.identity.route[OWN_CAP]) if OWN_CAP in run.identity.route else None


def applies(run: RunRecord, task: Task) -> bool:
    return bool(task.cap or run.cap.reached or OWN_CAP in run.identity.route)


def limits_dollars(run: RunRecord, task: Task) -> bool:
    return OWN_CAP in run.identity.route or bool(task.cap and (task.cap.run_usd or task.cap.day_usd))


def is_at_work(run: RunRecord) -> bool:
    """A model call reopens no turn, but an agent that claims and then goes on calling still spends."""
    first, latest = run.cap.calls_after_claim or (0, 0)
    lost = run.timers.down_since is not None and not liveness.living(run)
    return not (run.gone or lost or run.ended) and (not run.stopped or latest - first >= _SUMMING_UP_S)


def is_being_stopped(run: RunRecord) -> bool:
    reached = run.cap.reached
    return bool(reached and reached.tried and not reached.gave_up)


def caused(run: RunRecord, stop: Stop | None) -> bool:
    """Whether that stop, or a death without one, is the cap's doing. A program may answer a signal with a claim."""
    tried = run.cap.reached.tried if run.cap.reached and is_being_stopped(run) else None
    return tried is not None and (not (stop and stop.claimed) or tried.way in ("terminate", "kill"))
