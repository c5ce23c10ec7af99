"""The names of all the events of a replay, so that each counts once."""

from collections.abc import Collection
from struct import Struct

_RECENT, _BUCKET = 4096, 256
_NUMBER = Struct("q")
_digest = _NUMBER.pack


class Seen:
    """It keeps eight bytes for each name. A set of them all takes ten times that, and most of a scan's memory."""

    def __init__(self) -> None:
        self._recent: set[int] = set()
        self._buckets, self._in_buckets = [b""] * 4096, 0

    def add(self, name: str) -> bool:
        """Whether it was there already."""
        number, recent, buckets = hash(name), self._recent, self._buckets
        if number in recent or (self._in_buckets and _digest(number) in buckets[number % len(buckets)]):
            return True
        recent.add(number)
        if len(recent) > _RECENT:
            self._keep(recent)
            recent.clear()
        return False

    def export(self) -> bytes:
        """For `merge` in the process that this one was forked from. Any other hashes differently."""
        return b"".join([*self._buckets * bool(self._in_buckets), *map(_digest, self._recent)])

    def merge(self, exported: bytes) -> bool:
        """Takes all those names if none was there already, and says whether it did."""
        numbers, buckets, size = _numbers(exported), self._buckets, len(self._buckets)
        if not self._recent.isdisjoint(numbers) or [it for it in numbers if _digest(it) in buckets[it % size]]:
            return False
        self._keep(numbers)
        return True

    def _keep(self, numbers: Collection[int]) -> None:
        self._place(numbers)
        self._in_buckets += len(numbers)
        if self._in_buckets > (size := len(self._buckets)) * _BUCKET:  # or a search would take ever longer
            self._buckets += [b""] * (3 * size)
            for place in range(size):
                moved, self._buckets[place] = self._buckets[place], b""
                self._place(_numbers(moved))

    def _place(self, numbers: Collection[int]) -> None:
        buckets, size = self._buckets, len(self._buckets)
        for number in numbers:
            buckets[number % size] += _digest(number)


def _numbers(digests: bytes) -> list[int]:
    return memoryview(digests).cast("q").tolist()
