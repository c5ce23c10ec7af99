"""Reads recorded transcripts for `watchd scan`."""

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from watchd.adapter import Event, Redactor, jsonlines

from .transcript import ClaudeTranscript


def _session_of(line: str) -> str | None:
    try:
        row = jsonlines.loads(line)
        return row["sessionId"] if row["type"] and re.fullmatch(r"[\w-]+", row["sessionId"]) else None
    except (ValueError, LookupError, TypeError):
        return None


def scan(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterable[Event] | None:
    """A session's transcript is read together with its subagents'."""
    if path.is_dir() or ".jsonl" not in path.suffixes:
        return None
    session = next(filter(None, map(_session_of, itertools.islice(jsonlines.lines(path), 20))), None)
    if session is None:
        return None
    subagent = path.parent.name == "subagents"
    if subagent and any(path.parents[2].glob(f"{session}.jsonl*")):
        return []

    def events(file: Path, subagent: bool) -> Iterator[Event]:
        transcript = ClaudeTranscript(session, hasher, subagent)
        for line in jsonlines.lines(file):
            yield from transcript.read(line)
        skipped["unknown or damaged transcript lines"] += transcript.skipped

    subagents = sorted((path.parent / session / "subagents").glob("agent-*.jsonl*"))
    return heapq.merge(events(path, subagent), *(events(each, True) for each in subagents), key=lambda e: e.at or 0)
