"""A mapping that forgets, so that no sender can make an adapter grow without end."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Past a total weight, it forgets what was put in longest ago, whatever its group. Threads may share it."""

    def __init__(self, capacity: int) -> None:
        self._room, self._lock = capacity, threading.Lock()
        self._entries: OrderedDict[K, tuple[V, str | None, int]] = OrderedDict()
        self._groups: dict[str, dict[K, V]] = {}

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def of(self, group: str) -> list[V]:
        """The oldest comes first."""
        return list(self._groups.get(group, {}).values())

    def put(self, key: K, value: V, *, group: str | None = None, weight: int = 1) -> V:
        with self._lock:
            self._remove(key)
            self._entries[key] = value, group, weight
            self._room -= weight
            if group is not None:
                self._groups.setdefault(group, {})[key] = value
            while self._room < 0:
                self._remove(next(iter(self._entries)))
        return value

    def pop(self, key: K) -> V | None:
        with self._lock:
            return self._remove(key)

    def _remove(self, key: K) -> V | None:
        value, group, weight = self._entries.pop(key, (None, None, 0))
        self._room += weight
        if group is not None:
            del self._groups[group][key]
            if not self._groups[group]:
                del self._groups[group]
        return value
