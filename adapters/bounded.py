"""Mappings that forget, so that no sender can make an adapter grow without end."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """Forgets what was put in longest ago."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def put(self, key: K, value: V) -> V:
        self.pop(key, None)  # `move_to_end` would raise if another thread had just taken it
        self[key] = value
        if len(self) > self._size:
            self.popitem(last=False)
        return value


class Groups(Generic[V]):
    """Values by group and key. Past a total weight, it forgets what was put in longest ago, whatever its group."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._weights: OrderedDict[tuple[str, str], int] = OrderedDict()
        self._groups: dict[str, dict[str, V]] = {}

    def of(self, group: str) -> Mapping[str, V]:
        return self._groups.get(group, {})

    def put(self, group: str, key: str, value: V, weight: int = 1) -> None:
        self.discard(group, key)
        self._groups.setdefault(group, {})[key], self._weights[group, key] = value, weight
        self._room -= weight
        while self._room < 0:
            self.discard(*next(iter(self._weights)))

    def discard(self, group: str, key: str) -> None:
        if (group, key) in self._weights:
            self._room += self._weights.pop((group, key))
            del self._groups[group][key]
            if not self._groups[group]:
                del self._groups[group]
