"""A run's dollars, from estimates, reported costs and running totals that may all tell of the same calls."""

import zlib
from collections.abc import Mapping

from watchd.events import Event, ModelCall
from watchd.runs.ordering import Arrival
from watchd.runs.pricing import estimate
from watchd.runs.record import Cost
from watchd.tasks.prices import Price

_MAX_SERIES = 100
_MAX_ESTIMATES = 128  # a cost that comes more calls than this after its usage leaves the estimate in place


def take(arrival: Arrival, prices: Mapping[str, Price]) -> None:
    """Call it before the event's tokens are in the totals."""
    event, cost = arrival.event, arrival.run.cost
    if event.series is not None:
        known = _take_running_total(arrival)
    elif event.kind == "cost":
        known = _take_cost(arrival)
    else:
        known = not (cost.covered_tokens and _is_covered(arrival)) and _take_usage(arrival, prices)
    _add_up(cost, known=known)


def _add_up(cost: Cost, *, known: bool) -> None:
    """Where two accounts of the same money cannot be matched call by call, the larger counts."""
    totals, guessed = cost.totals, cost.estimated_usd
    all_reported = cost.unmatched_calls > 0 and cost.unmatched_calls >= cost.estimated_calls + cost.unpriced_calls
    instead = cost.unmatched_usd if all_reported or cost.unmatched_usd >= guessed else guessed
    by_call = cost.calls_usd - guessed + instead + cost.offset_usd
    running = sum(cost.series_usd.values()) if cost.series_usd else 0
    totals.unpriced_calls = 0 if all_reported or cost.unpriced_calls < 0 else cost.unpriced_calls
    totals.cost_estimated = cost.estimated_calls > 0 and not all_reported and by_call >= running
    if known or totals.cost_usd is not None:
        usd = max(by_call, running)
        totals.cost_usd = None if totals.unpriced_calls and not round(usd, 9) else usd  # unknown is not free
    if not totals.unpriced_calls:
        cost.unpriced_model = None


# Each of these returns whether it has found any dollars, even 0.


def _take_usage(arrival: Arrival, prices: Mapping[str, Price]) -> bool:
    event, cost = arrival.event, arrival.run.cost
    found, key = event.cost_usd is not None, _key(event)
    if event.cost_usd is not None:
        cost.calls_usd += event.cost_usd
        if event.estimated:
            cost.estimated_usd, cost.estimated_calls = cost.estimated_usd + event.cost_usd, cost.estimated_calls + 1
    if event.recount is None and not found:
        usd = _estimate(arrival, event, prices)
        _count(cost, usd, event.calls)
        if key and event.calls == 1:
            cost.estimates[key] = usd and round(usd, 12)
            if len(cost.estimates) > _MAX_ESTIMATES:
                del cost.estimates[next(iter(cost.estimates))]
        return usd is not None
    for call, times in event.recount or ():
        usd = _estimate(arrival, call, prices)
        _count(cost, usd and usd * times, times)
        if usd is not None and key and (earlier := cost.estimates.get(key)) is not None:
            cost.estimates[key] = round(earlier + usd * times, 12)
        found |= usd is not None
    return found


def _estimate(arrival: Arrival, call: ModelCall | Event, prices: Mapping[str, Price]) -> float | None:
    usd = estimate(call, arrival.happened_at, prices)
    if usd is None and call.model and call.input_tokens is not None:
        arrival.run.cost.unpriced_model = call.model
    return usd


def _count(cost: Cost, usd: float | None, calls: int) -> None:
    if usd is None:
        cost.unpriced_calls += calls
    else:
        cost.calls_usd, cost.estimated_usd = cost.calls_usd + usd, cost.estimated_usd + usd
        cost.estimated_calls += calls


def _take_cost(arrival: Arrival) -> bool:
    event, cost = arrival.event, arrival.run.cost
    if event.cost_usd is None or (not event.call and _may_be_covered(arrival)):
        return False
    if not (key := _key(event)):
        cost.unmatched_usd, cost.unmatched_calls = cost.unmatched_usd + event.cost_usd, cost.unmatched_calls + 1
        return True
    cost.has_reports = True
    if key not in cost.estimates:  # its usage has come before it, so the call is in the total already
        return False
    usd = cost.estimates.pop(key)
    _count(cost, usd and -usd, -1)
    cost.calls_usd += event.cost_usd
    return True


def _take_running_total(arrival: Arrival) -> bool:
    """One with at least the run's tokens replaces all before it. One with fewer has missed some, as after a kill."""
    event, cost, name = arrival.event, arrival.run.cost, arrival.event.series or ""
    if event.cost_usd is None or cost.copied:  # a copy's total includes the original's
        return False
    if name not in cost.series_usd and len(cost.series_usd) >= _MAX_SERIES:
        return False
    cost.series_usd[name] = max(event.cost_usd, cost.series_usd.get(name, 0))
    cost.series_tokens[name] = max(_tokens(event), cost.series_tokens.get(name, 0))
    spare = sum(cost.series_tokens.values()) - (cost.totals.input_tokens or 0) - (cost.totals.output_tokens or 0)
    if _tokens(event) and spare >= 0:
        cost.offset_usd = sum(cost.series_usd.values()) - cost.calls_usd
        cost.covered_at, cost.covered_tokens, cost.estimates = arrival.at, spare, {}
        cost.estimated_usd = cost.unmatched_usd = cost.estimated_calls = cost.unpriced_calls = cost.unmatched_calls = 0
    return True


def _is_covered(arrival: Arrival) -> bool:
    """Whether a usage is in a running total that came before it, such as a subagent's whose file was read later."""
    cost, tokens = arrival.run.cost, _tokens(arrival.event)
    if covered := 0 < tokens <= cost.covered_tokens and _may_be_covered(arrival):
        cost.covered_tokens -= tokens
    return covered


def _may_be_covered(arrival: Arrival) -> bool:
    """A total's date is only that of the record before it, so nothing but a new turn is sure to be later."""
    covered_at = arrival.run.cost.covered_at
    return covered_at is not None and not covered_at < arrival.run.turn.at <= arrival.at


def is_reported_already(arrival: Arrival) -> bool:
    """Whether a usage only adds to a call that another channel has given whole, with its cost."""
    event, cost = arrival.event, arrival.run.cost
    return bool(cost.has_reports and event.recount and (key := _key(event)) and key not in cost.estimates)


def _tokens(event: Event) -> int:
    return (event.input_tokens or 0) + (event.output_tokens or 0)


def _key(event: Event) -> str | None:
    """Short, as the record is written with each event."""
    return event.call and f"{zlib.crc32(event.call.encode()):x}"
