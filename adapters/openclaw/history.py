"""Reads a recorded home, an agent's database or one transcript for `watchd scan`."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from watchd.adapter import BadInputError, Event, Redactor, jsonlines

from .ledger import Ledger, read_ledger
from .storage import DATABASE, Agent, Session, UnreadableError, agent_folders
from .transcript import OpenClawTranscript
from .turn_status import TurnStatus


def scan(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterable[Event] | None:
    if path.is_dir():
        known = any(path.glob(f"agents/*/agent/{DATABASE}")) or any(path.glob("agents/*/sessions/sessions.json"))
        return _home(path, None, hasher, skipped) if known else None
    if path.name == DATABASE and len(parents := path.absolute().parents) > 3 and parents[0].name == "agent":
        return _home(parents[3], parents[1], hasher, skipped)
    session = _session_in(path) if ".jsonl" in path.suffixes else None
    return _events(OpenClawTranscript(session, Ledger(), hasher), jsonlines.lines(path), skipped) if session else None


def _home(home: Path, only: Path | None, hasher: Redactor, skipped: Counter[str]) -> Iterator[Event]:
    problems = []
    try:
        ledger = read_ledger(home, 0)
        folders = [only] if only else agent_folders(home)
    except UnreadableError as error:
        raise BadInputError(f"{home}: {error}") from None
    for folder in folders:
        try:
            agent = Agent(folder, 0)
            for session in agent.sessions(math.inf).values():
                with agent.rows(session, None) as rows:
                    yield from _events(OpenClawTranscript(session, ledger, hasher), rows.lines, skipped)
        except UnreadableError as error:
            problems.append(f"{folder}: {error}")
    for firing in () if only else ledger.failures:
        yield from ledger.events_of(firing)
    if problems:
        raise BadInputError("\n".join(problems))


def _session_in(path: Path) -> Session | None:
    with jsonlines.open_text(path) as file:
        try:
            header = jsonlines.loads(file.readline(65536))
            return Session(str(header["id"])) if header["type"] == "session" and "cwd" in header else None
        except jsonlines.MALFORMED:
            return None


def _events(transcript: OpenClawTranscript, lines: Iterable[bytes | str], skipped: Counter[str]) -> Iterator[Event]:
    memory = transcript.memory
    for line in lines:
        events = transcript.read(line)
        if memory.unknown:
            skipped[f"transcripts of an {memory.unknown}"] += 1
            return
        yield from events
    skipped["unknown or damaged transcript lines"] += transcript.skipped
    if memory.open:
        turn_status = TurnStatus(transcript.session, memory, transcript.ledger, math.inf)
        ending = turn_status.ending()
        yield from [transcript.stop(ending)] if ending else turn_status.waits()
