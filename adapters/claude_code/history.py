"""Where a session's transcripts are, and what `watchd scan` reads from them."""

import contextlib
import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from watchd.adapter import Event, Redactor, jsonlines

from .transcript import ClaudeMemory, ClaudeTranscript

_COPIES_HISTORY = ("aside_question", "acompact")  # the agents of /btw and of compaction, in older versions
_MESSAGE_ID = re.compile(r'"id": ?"([^"]{1,200})"')


def subagent_files(transcript: Path, pattern: str = "agent-*.jsonl") -> list[Path]:
    """Those of a Workflow's agents are in folders of their own."""
    return sorted((transcript.parent / session_of(transcript) / "subagents").rglob(pattern))


def session_of(path: Path) -> str:
    return (_session_folder(path) or path).name.split(".")[0]


def _session_folder(path: Path) -> Path | None:
    """None unless the file is a subagent's."""
    above = (folder.parent for folder in path.parents if folder.name == "subagents")
    return next(above, None) if path.name.startswith(("agent-", "journal.")) else None


def _main_files(path: Path) -> list[Path]:
    folder = _session_folder(path)
    return list(folder.parent.glob(f"{folder.name}.jsonl*")) if folder else []


def transcript_of(path: Path, session: str, hasher: Redactor, memory: ClaudeMemory) -> ClaudeTranscript:
    agent = path.name.split(".")[0].removeprefix("agent-") if _session_folder(path) else None
    copied = _main_files(path) if agent and agent.startswith(_COPIES_HISTORY) else []
    known: set[str] = set()
    with contextlib.suppress(jsonlines.BadJsonError):  # a line that is too long is reported where it is read
        known.update(name for file in copied for line in jsonlines.lines(file) for name in _MESSAGE_ID.findall(line))
    return ClaudeTranscript(session, hasher, memory, agent, known)


def scan(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterable[Event] | None:
    """A session's transcript is read together with its subagents'."""
    if path.is_dir() or ".jsonl" not in path.suffixes:
        return None
    if _main_files(path):
        return []
    session = next(filter(None, map(_named_session, itertools.islice(jsonlines.lines(path), 20))), None)
    if session is None:
        return None

    def events(file: Path) -> Iterator[Event]:
        transcript = transcript_of(file, session, hasher, ClaudeMemory())
        yield from itertools.chain.from_iterable(map(transcript.read, jsonlines.lines_to_load(file)))
        yield from transcript.turn.at_end_of_file()
        skipped.update({f"transcript lines, {kind}": count for kind, count in transcript.skipped.items()})

    files = [path, *subagent_files(path.with_name(f"{session}.jsonl"), "agent-*.jsonl*")]
    return heapq.merge(*map(events, files), key=lambda event: event.at or 0) if files[1:] else events(path)


def _named_session(line: str) -> str | None:
    try:
        row = jsonlines.loads(line)
        return row["sessionId"] if row["type"] and re.fullmatch(r"[\w-]+", row["sessionId"]) else None
    except (ValueError, LookupError, TypeError):
        return None
