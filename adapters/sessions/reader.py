"""What the readers of session files share."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from watchd.adapter import Event, HookAdapter, jsonlines
from watchd.adapter.records import Record

DAMAGED = "cut off or damaged"


@dataclass
class Memory:
    """What later lines need from earlier ones. It is stored with the cursor, so its names go through the hasher."""

    session: str | None = None
    agent: str | None = None  # set in a subagent's file, whose steps and tokens count for its session
    workdir: str | None = None
    interactive: bool = False
    at: float | None = None
    started: bool = False
    in_turn: bool = False
    replied_at: float | None = None  # the last reply, while it may yet prove to be the turn's end
    hides_calls: bool = True  # an older release, which may write a tool call only when it is over


M = TypeVar("M", bound=Memory)


@dataclass
class Hooked:
    """What the hooks have told of a session since watchd started."""

    since: float
    until: float | None = None
    wrapping: str | None = None


class SessionReader(Generic[M]):
    """Turns the lines of one file into events, for a followed home and for `watchd scan`."""

    new_memory: type[M]

    def __init__(self, adapter: HookAdapter, path: Path, stored: Mapping[str, Any] | None = None) -> None:
        self.adapter, self.hasher, self.waits, self.path = adapter, adapter.hasher, adapter._waits, path
        self.memory = self.new_memory(**copy.deepcopy(stored or {}))  # the cursor must not change before the commit
        self.skipped: Counter[str] = Counter()
        self.hooked: Hooked | None = None

    def events(self, row: Mapping[str, Any]) -> Iterator[Event]:
        raise NotImplementedError

    def recorded_lines(self) -> Iterable[bytes | str]:
        return jsonlines.lines_to_load(self.path)

    def read_recording(self) -> Iterator[Event]:
        for line in self.recorded_lines():
            yield from self.read(line)
        yield from self.end_at_reply()

    def read(self, line: bytes | str) -> list[Event]:
        try:
            events = list(self.events(jsonlines.loads(line))) if line.strip() else []
        except jsonlines.MALFORMED:
            self.skipped[DAMAGED] += 1
            self.memory.replied_at = None  # the line may have been a tool call
            return []
        if self.memory.agent:
            return [event for event in events if event.kind in ("tool_start", "tool", "usage", "nudge_seen")]
        if self.memory.started or not events:
            return events
        # Not at the header, which is written before any hook has said whose run this is.
        self.memory.started = True
        facts = {"workdir": self.memory.workdir, "interactive": self.memory.interactive}
        return [self.record(events[0].at).start("file", **facts), *events]

    def end_at_reply(self) -> Iterator[Event]:
        """For a format that marks no end of a turn. Call it once a new prompt or a silence has followed the reply."""
        memory = self.memory
        at, memory.replied_at = memory.replied_at, None
        if at and memory.session and memory.in_turn and not memory.agent:
            memory.in_turn = False
            if not self.is_hooked(at):
                yield self.record(at).resume(self.waits.any)
                yield self.record(at).event("claim", maybe_paused=memory.hides_calls)

    def is_hooked(self, at: float | None = None) -> bool:
        """Whether the hooks were reaching watchd then."""
        at, hooked = at or self.memory.at or 0, self.hooked
        return hooked is not None and hooked.since <= at <= (hooked.until or at)

    def record(self, at: float | None = None) -> Record:
        if not self.memory.session:
            raise ValueError("there was no header")
        return self.adapter._record(self.memory.session, at or self.memory.at)

    def unknown(self, kind: object) -> None:
        self.skipped[f"unknown kind {jsonlines.kind_name(kind)}"] += 1


def first_value(path: Path) -> Mapping[str, Any]:
    """That on the first line of a JSON Lines file. Empty if there is none."""
    if ".jsonl" not in path.name.lower():
        return {}
    try:
        value = jsonlines.loads(next(filter(str.strip, jsonlines.lines(path)), ""))
    except jsonlines.BadJsonError:
        return {}
    return value if isinstance(value, dict) else {}
