"""A scan's dollars by model and month. Each change in a run's total goes to one or more of them, so they add up."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from watchd.events import Event
from watchd.runs.record import Totals

Key = tuple[str, str]  # a model, which is empty if none was named, and a month in local time


@dataclass(slots=True)
class Amount:
    usd: float = 0
    calls: int = 0
    unpriced_calls: int = 0  # their dollars are not in `usd`
    known: bool = False  # some dollars are, even 0
    estimated: bool = False  # some of them are

    def add(self, other: "Amount") -> None:
        self.usd, self.calls, self.known = self.usd + other.usd, self.calls + other.calls, self.known or other.known
        self.unpriced_calls += other.unpriced_calls
        self.estimated |= other.estimated


def amount_of(totals: Totals) -> Amount:
    """A total of 0 with no call is what a runtime writes when it has counted nothing, as after an API error."""
    known = totals.cost_usd is not None and bool(totals.cost_usd or totals.model_calls)
    return Amount(totals.cost_usd or 0, totals.model_calls, totals.unpriced_calls, known, totals.cost_estimated)


class Spending:
    def __init__(self) -> None:
        self._runs: defaultdict[str, dict[Key, Amount]] = defaultdict(dict)  # the latest to have changed is last
        self.models_without_price: set[str] = set()  # `prices` would help, as their tokens are recorded

    def note(self, event: Event, at: float, before: Amount, totals: Totals) -> None:
        """A usage or a cost has taken its run from `before` to `totals`."""
        parts, after = self._runs[event.run], amount_of(totals)
        usd, unpriced = after.usd - before.usd, after.unpriced_calls - before.unpriced_calls
        calls, month = after.calls - before.calls, sys.intern(time.strftime("%Y-%m", time.localtime(at)))
        # What only adds to a call, such as its cost, follows that call and may not name the model again.
        latest = next(reversed(parts))[0] if parts and calls <= 0 else ""
        recounted = event.recount[-1][0].model if event.recount else None
        key = sys.intern(event.model or recounted or latest), month
        own = parts[key] if key in parts else Amount()
        is_general = (event.series is not None and not event.model) or (not calls and own.usd + usd < 0)
        if is_general and (shares := _shares(parts, month, usd, unpriced)):
            for part, share in shares:
                part.add(Amount(usd * share, known=bool(usd * share)))
        else:
            estimated = bool(usd) and (event.cost_usd is None or bool(event.estimated))
            own.add(Amount(usd, calls, unpriced, bool(usd) or (after.known and unpriced <= 0), estimated))
            parts.pop(key, own)
            parts[key] = own
            if unpriced > 0 and event.model and event.input_tokens is not None:
                self.models_without_price.add(event.model)
        if before.unpriced_calls and not after.unpriced_calls:  # a reported cost has covered them
            for part in parts.values():
                part.unpriced_calls, part.known = 0, after.known
        if before.estimated and not after.estimated:
            for part in parts.values():
                part.estimated = False

    def merge(self, other: "Spending") -> None:
        """The other has none of the same runs."""
        self._runs |= other._runs
        self.models_without_price |= other.models_without_price

    def parts(self) -> Iterator[tuple[Key, Amount]]:
        return (item for parts in self._runs.values() for item in parts.items())


def _shares(parts: dict[Key, Amount], month: str, usd: float, unpriced: int) -> list[tuple[Amount, float]]:
    """For a running total or a correction. What it adds goes to the calls that had no price, or else to its month's."""
    called = [(key, part) for key, part in parts.items() if part.calls > 0]
    choices: list[list[tuple[Amount, float]]] = [
        [(part, part.unpriced_calls) for _, part in called if usd > 0 > unpriced],
        [(part, part.usd) for key, part in called if usd > 0 and key[1] == month],
        [(part, part.usd) for _, part in called],
        [(part, part.calls) for _, part in called],
    ]
    for weights in choices:
        if (whole := sum(weight for _, weight in weights)) > 0:
            return [(part, weight / whole) for part, weight in weights]
    return []
