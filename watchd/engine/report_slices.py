"""Cuts a worker's report into slices, and keeps the order of its items."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from watchd import slices, wire
from watchd.orders import Evidence, LookResult

Numbered = tuple[float, wire.Queued]


def cut(items: Iterable[tuple[int, wire.Queued]]) -> list[tuple[list[Numbered], list[str]]]:
    """Each slice, with the runs that have begun by its end and go on in a later one. There is always one."""
    groups: list[list[Numbered]] = [[]]
    room = slices.SLICE
    for number, whole in items:
        pieces = list(_pieces(whole))
        for index, piece in enumerate(pieces, 1):
            if (size := max(1, slices.size_of(piece))) > room and groups[-1]:
                groups.append([])
                room = slices.SLICE
            # Each number is taken once, so pieces get those between their item's and the one before.
            groups[-1].append((number if index == len(pieces) else number - 1 + index / len(pieces), piece))
            room -= size
    last = {run: index for index, group in enumerate(groups) for run in _runs_in(group)}
    found: list[tuple[list[Numbered], list[str]]] = []
    for index, group in enumerate(groups):
        begun = dict.fromkeys([*(found[-1][1] if found else ()), *_runs_in(group)])
        found.append((group, [run for run in begun if last[run] > index]))
    return found


def _evidence_in(result: wire.Queued) -> list[Evidence]:
    return result.sources if isinstance(result, LookResult) else [result] if isinstance(result, Evidence) else []


def _runs_in(group: list[Numbered]) -> Iterator[str]:
    return (event.run for _, result in group for evidence in _evidence_in(result) for event in evidence.events)


def _pieces(result: wire.Queued) -> Iterator[wire.Queued]:
    """A worker cuts requests itself. What is larger is from an earlier release, or a source that reads all at once."""
    if all(slices.fits(each.events) or each.part for each in _evidence_in(result)):
        yield result
        return
    for evidence in _evidence_in(result):
        yield from (Evidence(evidence.sender, events) for events in slices.cut(evidence.events))
    rest = [replace(each, events=[]) for each in _evidence_in(result)]
    yield replace(result, sources=rest) if isinstance(result, LookResult) else rest[0]
