"""Cuts what comes in into slices, each small enough for one transaction. A hook waits for one slice at most."""

from collections.abc import Iterator, Sequence

from watchd.events import Event
from watchd.orders import Evidence, LookResult, MessageRequest, Result

SLICE = 250  # events, or runs that are asked about
_WHOLE = 1280  # events that are not cut if their runs are few enough: a batch of 512 spans gives fewer
_URGENT = 32  # up to so many events or runs, an agent may be waiting for the answer


def fits(events: Sequence[Event]) -> bool:
    return len(events) <= SLICE or (len(events) <= _WHOLE and len({event.run for event in events}) <= SLICE)


def cut(events: Sequence[Event]) -> Iterator[list[Event]]:
    """Run by run, each in its own order, so that a run is judged once. Only a run too long for a slice is split."""
    by_run: dict[str, list[Event]] = {}
    for event in events:
        by_run.setdefault(event.run, []).append(event)
    taken: list[Event] = []
    for own in by_run.values():
        for start in range(0, len(own), SLICE):
            if len(taken) + len(more := own[start : start + SLICE]) > SLICE:
                yield taken
                taken = []
            taken += more
    yield taken


def size_of(result: Result) -> int:
    match result:
        case Evidence():
            return len(result.events) + len(result.cursors)
        case LookResult():
            return sum(map(size_of, result.sources))
        case MessageRequest():
            return len(result.runs)
    return 0


def is_bulk(result: Result) -> bool:
    return size_of(result) > _URGENT
