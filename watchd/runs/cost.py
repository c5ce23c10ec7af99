"""What a run has used, and how that stands against its progress."""

from collections.abc import Mapping

from watchd.events import ROUTINE
from watchd.runs import timers
from watchd.runs.ordering import Arrival
from watchd.runs.record import RunRecord
from watchd.tasks.prices import Price

_MAX_SERIES = 100
_POINTS = 32


def take_usage(arrival: Arrival, prices: Mapping[str, Price]) -> None:
    run, event, totals = arrival.run, arrival.event, arrival.run.cost.totals
    run.cost.usage_at = arrival.now
    spent = _add_dollars(arrival)
    if event.kind == "usage":
        totals.model_calls += event.calls
        if event.input_tokens is not None:
            totals.input_tokens = (totals.input_tokens or 0) + event.input_tokens
        if event.output_tokens is not None:
            totals.output_tokens = (totals.output_tokens or 0) + event.output_tokens
        tokens = (event.input_tokens or 0) + (event.output_tokens or 0)
        timers.add_to_window(run, arrival.task, calls=event.calls, tokens=tokens, usd=spent)
    elif spent:
        timers.add_to_window(run, arrival.task, usd=spent)


def _add_dollars(arrival: Arrival) -> float:
    """Returns the turn's share. Dollars per call and running totals are the same money, so the larger sum counts."""
    run, event, cost = arrival.run, arrival.event, arrival.run.cost
    if event.cost_usd is None or (event.series is not None and cost.copied):  # a total includes the original's
        return 0
    if event.series is None:
        cost.calls_usd += event.cost_usd
    elif event.series in cost.series_usd or len(cost.series_usd) < _MAX_SERIES:
        cost.series_usd[event.series] = max(event.cost_usd, cost.series_usd.get(event.series, 0))
    cost.totals.cost_estimated |= event.estimated
    total = max(cost.calls_usd, sum(cost.series_usd.values()))
    spent, cost.totals.cost_usd = total - (cost.totals.cost_usd or 0), total
    _plot(run, 0)
    # A running total does not say when the money went, so it can be laid to a turn only if there was just one.
    if (arrival.at < run.turn.at) if event.series is None else (run.turn.number > 1):
        return 0
    cost.turn_usd = max(0, cost.turn_usd + spent)  # a correction may take back what an earlier turn was charged
    if event.series is None and arrival.at >= (run.progress.gained_at or 0):
        cost.idle_usd = max(0, cost.idle_usd + spent)
    return spent


def _plot(run: RunRecord, gain: float) -> None:
    """The last point is always the latest. When there are too many, every other one goes."""
    chart, spent = run.cost.chart, round(run.cost.totals.cost_usd or 0, 6)
    point = (round(run.timers.clock, 1), gain + (chart.points[-1][1] if chart.points else 0), spent)
    if chart.pending:
        chart.points.pop()
    chart.points.append(point)
    chart.pending = (chart.pending + 1) % chart.stride
    if len(chart.points) >= _POINTS and not chart.pending:
        chart.points, chart.stride = chart.points[1::2], chart.stride * 2


def is_routine(run: RunRecord) -> bool:
    return bool(run.identity.route.get(ROUTINE))


def note_gain(run: RunRecord, amount: float) -> None:
    if not is_routine(run):
        run.cost.idle_usd = 0
    _plot(run, amount)


def note_tool_call(run: RunRecord) -> None:
    run.cost.totals.tool_calls += 1


def note_copy(run: RunRecord) -> None:
    run.cost.copied = True


def begin_turn(run: RunRecord) -> None:
    """Routine turns add up what they spend without progress, until that has raised its alert."""
    run.cost.turn_usd = 0
    if not is_routine(run) or "spend_without_progress" in run.handling.alerted:
        run.cost.idle_usd = 0
