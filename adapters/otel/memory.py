"""What must be remembered between requests, because a trace arrives in pieces and its root comes last.

None of it is stored. After a restart the rest of a trace is read with less context, and still counts once.
"""

from dataclasses import dataclass, field
from typing import Literal

Beginning = Literal["turn", "resume"]
Call = int  # a hash of a tool's name, call id and arguments


@dataclass(slots=True)
class Ending:
    """How an invocation stopped."""

    paused: bool | None = None  # None: it cannot be told
    failed: bool = False
    error: str | None = None
    calls: frozenset[Call] = frozenset()  # the tools of its last round, one of which may have been held back


@dataclass(slots=True)
class TraceMemory:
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
    stored_at: float = 0  # its `latest_at`, when the events that begin it were last known to be stored
    asked_for_tools: bool = False  # in its latest model call
    calls: set[Call] = field(default_factory=set)  # since its latest model call
    waiting: bool = False  # it declared a wait, or was interrupted
    claimed: bool = False  # by a declaration
    ending: Ending | None = None  # of its outermost agent span so far

    @property
    def gated(self) -> bool:
        return self.gated_at > self.model_at
