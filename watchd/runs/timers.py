"""A run's running sums: time, progress and cost."""

from watchd.events import Event
from watchd.runs.downtime import Downtime
from watchd.runs.record import RunRecord, Slice, Turn

_SLICES = 10
_MAX_SERIES = 100


def advance(run: RunRecord, now: float, downtime: Downtime) -> None:
    """Brings the turn's ages up to `now`. Call it before anything that could start or end a pause."""
    seconds, run.clock = downtime.uptime(run.clock, now), now
    if run.incident and run.incident.action and run.is_waiting:
        run.incident.action.waited_s += seconds
    if run.window and run.window.source_error:  # watchd was blind to this run
        run.unread_s += seconds
        for tool in run.tools.values():
            tool.since += seconds
        return
    long_tool = run.tools and any(tool.awaited and not tool.repeats for tool in run.tools.values())
    if not (run.waits or long_tool or run.down_since is not None or run.stopped or run.turn.idle):
        run.turn.age_s += seconds
        run.turn.quiet_s += seconds


def current_slice(turn: Turn, window: float) -> Slice:
    if not turn.slices or turn.age_s - turn.slices[-1].first > window / _SLICES:
        turn.slices = [*turn.slices[-_SLICES:], Slice(turn.age_s, turn.age_s)]
    turn.slices[-1].last = turn.age_s
    return turn.slices[-1]


def gain(run: RunRecord, amount: float, at: float, window: float) -> None:
    turn = run.turn
    current_slice(turn, window).gain += amount
    turn.last_gain, turn.gained_at, turn.quiet_s, turn.idle_cost_usd = amount, at, 0, 0
    run.gains += 1
    run.curve.add(run.clock, amount, run.totals.cost_usd)
    for tool in run.tools.values():  # a run that gains is not waiting for them, and their results may be lost
        tool.quiet_s, tool.since, tool.awaited = 0, run.clock, False


def measure(run: RunRecord, value: float, at: float, window: float) -> bool:
    """Takes a reading of a number that should rise. Only a new best is a gain, and the first is the baseline."""
    best = run.turn.best
    run.turn.best = value if best is None else max(best, value)
    if best is None or value <= best:
        return False
    gain(run, value - best, at, window)
    run.turn.loop.clear()
    return True


def add_usage(run: RunRecord, event: Event, at: float, window: float) -> None:
    totals = run.totals
    totals.model_calls += event.calls
    if event.input_tokens is not None:
        totals.input_tokens = (totals.input_tokens or 0) + event.input_tokens
    if event.output_tokens is not None:
        totals.output_tokens = (totals.output_tokens or 0) + event.output_tokens
    recent = current_slice(run.turn, window)
    recent.model_calls += event.calls
    recent.tokens += (event.input_tokens or 0) + (event.output_tokens or 0)
    add_cost(run, event, at, window)


def add_cost(run: RunRecord, event: Event, at: float, window: float) -> None:
    """Dollars per call and a runtime's running totals are the same money, so the larger sum counts."""
    if event.cost_usd is None:
        return
    if event.series is None:
        run.call_cost_usd += event.cost_usd
    elif run.copied:
        return  # the total includes what the original run spent
    elif event.series in run.series_cost_usd or len(run.series_cost_usd) < _MAX_SERIES:
        run.series_cost_usd[event.series] = max(event.cost_usd, run.series_cost_usd.get(event.series, 0))
    run.totals.cost_estimated |= event.estimated
    total = max(run.call_cost_usd, sum(run.series_cost_usd.values()))
    spent, run.totals.cost_usd = total - (run.totals.cost_usd or 0), total
    run.curve.add(run.clock, 0, total)
    turn = run.turn
    # A running total does not say when the money went, so it can be laid to a turn only if there was just one.
    if (at >= turn.at) if event.series is None else (turn.number <= 1):
        turn.cost_usd += spent
        current_slice(turn, window).cost_usd += spent
        if event.series is None and at >= (turn.gained_at or 0):
            turn.idle_cost_usd += spent
