"""Turns what a worker finds into items for its queue. Nothing in them is of use only on this host."""

from collections.abc import Iterator
from dataclasses import replace

from watchd import wire
from watchd.events import Event
from watchd.orders import Evidence, LookResult
from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import scrub

_LARGEST_ITEM = wire.MAX_REPORT // 4
_INSTANT_S = 1e-6


class Outgoing:
    def __init__(self) -> None:
        self._dated_at = 0.0

    def evidence(self, evidence: Evidence, hasher: Redactor, now: float) -> Evidence:
        events = [self._event(event, hasher, now) for event in evidence.events]
        errors = {hasher.name(run): hasher.text(scrub(why)) for run, why in evidence.errors.items()}
        return replace(evidence, events=events, cursors={}, errors=errors)

    def _event(self, event: Event, hasher: Redactor, now: float) -> Event:
        """It may wait in the queue, so it is dated now. Its ids may hold anything, and only need to be compared."""
        name, origin = (each and hasher.exact(ascii(each), size=16) for each in (event.id, event.origin))
        if event.at is None:
            self._dated_at = self._dated_at + _INSTANT_S if 0 <= self._dated_at - now < 1 else now
        return replace(event, id=name, origin=origin, at=self._dated_at if event.at is None else event.at)


def encoded(result: wire.Queued) -> Iterator[tuple[str, bytes]]:
    """Each item's kind and data. Evidence that is too large for one is split."""
    data = wire.encode(result)
    if len(data) <= _LARGEST_ITEM:
        yield next(kind for kind, each in wire.KINDS.items() if isinstance(result, each)), data
    elif isinstance(result, LookResult) and any(each.events for each in result.sources):
        for evidence in result.sources:
            yield from encoded(evidence)
        yield from encoded(replace(result, sources=[replace(each, events=[], skipped=0) for each in result.sources]))
    elif isinstance(result, Evidence) and (half := len(result.events) // 2):
        yield from encoded(replace(result, events=result.events[:half], part=None))
        yield from encoded(replace(result, events=result.events[half:], skipped=0))
    else:
        yield "too_large", b"null"  # the daemon counts it as skipped
