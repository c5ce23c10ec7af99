"""What must be remembered between requests, because a trace arrives in pieces and its root comes last.

None of it is stored. After a restart the rest of a trace is read with less context, and still counts once.
"""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

K = TypeVar("K")
V = TypeVar("V")
Beginning = Literal["turn", "resume"]
Call = int  # a hash of a tool's name, call id and arguments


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


@dataclass(slots=True)
class Ending:
    """How an invocation stopped."""

    paused: bool | None = None  # None: it cannot be told
    failed: bool = False
    error: str | None = None
    calls: frozenset[Call] = frozenset()  # the tools of its last round, one of which may have been held back


@dataclass(slots=True)
class Trace:
    """Reading a span twice leaves it as it was, because a request that could not be committed comes again."""

    id: str
    run: str
    task: str | None = None
    begins: Beginning | None = None
    held_calls: frozenset[Call] = frozenset()  # those of the invocation that it resumes
    first_model_at: float = float("inf")
    model_at: float = 0
    tool_at: float = 0
    gated_at: float = 0
    latest_at: float = 0
    asked_for_tools: bool = False  # in its latest model call
    calls: set[Call] = field(default_factory=set)  # since its latest model call
    waiting: bool = False  # it declared a wait, or was interrupted
    claimed: bool = False  # by a declaration
    ending: Ending | None = None  # of its outermost agent span so far

    @property
    def gated(self) -> bool:
        return self.gated_at > self.model_at
