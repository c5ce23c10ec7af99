"""Gives the engine a request's events: at once if they fit in a slice, or else one slice after another."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from weakref import WeakValueDictionary

from watchd import slices
from watchd.events import Event
from watchd.orders import Evidence, Part
from watchd.system import large
from watchd.worker.actions import SendResult

Prepare = Callable[[list[Event]], Awaitable[None]]  # makes events fit to keep

_values_of = attrgetter(*(each.name for each in fields(Event)))


def _cut(events: Sequence[Event]) -> tuple[str, list[list[Event]]]:
    """With their digest, taken before anything of this host or this moment is added to them."""
    digest = hashlib.blake2b(digest_size=16)
    for event in events:
        digest.update(ascii(_values_of(event)).encode())
    return digest.hexdigest(), list(slices.cut(events))


class Slicer:
    def __init__(self, send: SendResult) -> None:
        self._send = send
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # for identical requests

    async def send(self, evidence: Evidence, prepare: Prepare) -> tuple[int, int]:
        """Returns, once all are committed, how many events were new, and how many there was no room for."""
        if slices.fits(evidence.events):
            await prepare(evidence.events)
            new, refused = await self._send(evidence)
            return new, refused
        request, cut = await large.in_thread(lambda: _cut(evidence.events))
        async with self._turns.setdefault(request, asyncio.Lock()):
            resumes = True
            while (counts := await self._attempt(evidence, request, cut, prepare, resumes=resumes)) is None:
                resumes = False  # another node has taken its progress over, for an identical request
            return counts

    async def _attempt(
        self, evidence: Evidence, request: str, cut: list[list[Event]], prepare: Prepare, *, resumes: bool
    ) -> tuple[int, int] | None:
        attempt, new, refused = secrets.token_hex(8), 0, 0
        for index, events in enumerate(cut):
            last, run = index == len(cut) - 1, events[-1].run
            is_split = not last and cut[index + 1][0].run == run
            await prepare(events)
            own = replace(evidence, events=events, skipped=evidence.skipped if last else 0)
            part, unfinished = Part(request, attempt, index, last, resumes), [events[-1].run] if is_split else []
            if (counts := await self._send(replace(own, part=part, unfinished=unfinished))) is None:
                return None
            new, refused = new + counts[0], refused + counts[1]
        return new, refused
