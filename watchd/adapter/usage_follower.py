"""Reads the tokens of the sessions that `watchd run` has started, where the config does not list their source.

It reports nothing else, and no error, so a file that is missing or damaged changes no verdict. It stores nothing
either: after a restart a file is read again, and the events' ids drop what was counted.
"""

import contextlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import psutil

from watchd.adapter import jsonlines
from watchd.adapter.bounded import Recent
from watchd.adapter.hook import SESSIONS, Hook, Meaning, arguments_of
from watchd.adapter.tail import Position, Tail, is_unchanged
from watchd.adapter.wrapping import mark_of, run_of, variable_for
from watchd.events import Event
from watchd.privacy.redactor import Redactor
from watchd.system import processes, threads

LineReader = Callable[[bytes], Iterable[Event]]

_LAST_LINES_S = 5  # a file may be written after the hook that ends its session
_SILENT_S = 3600  # ends a session whose process is not known
_STARTING_S = 30  # an agent has begun its session by then
_READ_S = 5
_NAMED_FILES = 100
_ALL = "all"


@dataclass
class _Session:
    id: str
    run: str
    since: float  # what is older, or later than `until`, belongs to another use of the session
    until: float | None = None
    pid: int | None = None
    born: float | None = None
    heard_at: float = 0
    named: tuple[Path, ...] = ()  # by its hooks, or its process
    files: dict[Path, tuple[Position, LineReader]] = field(default_factory=dict)

    def has_left(self, now: float) -> bool:
        return processes.state_of(self.pid, self.born) == "gone" if self.pid else now > self.heard_at + _SILENT_S


def _is_fork(process: psutil.Process, command: list[str]) -> bool:
    """Each command that an agent runs has the agent's own command line for a moment."""
    parent = process.parent()
    return parent is not None and parent.cmdline() == command


class UsageFollower(ABC):
    """Hooks are noted in the event loop, processes in one thread, and files are read in another."""

    def __init__(self, program: str, hasher: Redactor) -> None:
        self.program, self._hasher = program, hasher
        self.has_missed = False  # the session of some agent process
        self._awaited: dict[psutil.Process, float] = {}  # those whose session is not found yet, and until when
        self._settled: Recent[psutil.Process, bool] = Recent(SESSIONS)
        self._sessions: Recent[tuple[str, str], _Session] = Recent(SESSIONS)
        self._found: deque[Event] = deque()

    @abstractmethod
    def _reader(self, path: Path, session: str) -> LineReader: ...

    @abstractmethod
    def _subagent_files(self, path: Path, session: str, now: float) -> Iterable[Path]: ...

    @abstractmethod
    def _sessions_of(self, process: psutil.Process, now: float) -> Iterable[tuple[str, Path]]:
        """Those that are certainly this process's, each with its file."""

    def _must_have_a_session(self, process: psutil.Process, arguments: list[str]) -> bool:
        """Whether it may spend tokens that only its session's file shows."""
        return False

    def __bool__(self) -> bool:
        return bool(self._sessions.of(_ALL))

    def note_hook(self, hook: Hook, meaning: Meaning) -> None:
        path, at = hook.payload.get("transcript_path"), hook.at or hook.received_at
        if hook.local and hook.wrapping and isinstance(path, str) and path.endswith(".jsonl") and path.isprintable():
            since = at if meaning in ("start", "prompt") else hook.began or at
            session = self._follow(hook.session, run_of(hook.session, hook.wrapping), Path(path), since, hook.pid)
            session.heard_at, session.until = at, at if meaning == "end" else None

    def note_process(self, process: psutil.Process, run: str, since: float, now: float) -> None:
        """For an agent of that run which may have no hooks. Any other process is passed over."""
        with contextlib.suppress(psutil.Error, OSError, *jsonlines.MALFORMED):
            arguments = arguments_of(self.program, command := process.cmdline())
            if arguments is not None and self._run_of(process) == run:
                is_new = not (self._settled.get(process) or _is_fork(process, command))
                if is_new and self._must_have_a_session(process, arguments):
                    self._awaited.setdefault(process, now + _STARTING_S)
                for session, path in self._sessions_of(process, now):
                    self._follow(session, run, path, max(since, process.create_time()), process.pid).until = None

    def awaits_a_session(self, now: float) -> bool:
        """It gives up on a process that has ended or is overdue."""
        for process, until in list(self._awaited.items()):
            if not self._settled.get(process) and (now > until or not process.is_running()):
                self.has_missed = self._settled.put(process, True)
            if self._settled.get(process):
                del self._awaited[process]
        return bool(self._awaited)

    def _run_of(self, process: psutil.Process) -> str:
        wrapping = process.environ().get(variable_for(self.program), "")
        return run_of("", wrapping.removeprefix(mark_of(wrapping)))

    def _follow(self, name: str, run: str, path: Path, since: float, pid: int | None) -> _Session:
        session = self._sessions.get((name, run)) or _Session(name, run, since)
        if pid and pid != session.pid:
            session.pid, session.born = pid, processes.born(pid)
            with contextlib.suppress(psutil.Error):
                for process in (agent := psutil.Process(pid), *agent.parents()):  # its launcher has no session
                    self._settled.put(process, True)
        if path not in session.named:
            session.named = (*session.named[-_NAMED_FILES:], path)
        return self._sessions.put((name, run), session, group=_ALL)

    def read(self, now: float) -> list[Event]:
        """One session whose file hangs holds up the others only once. What it finds late goes with a later read."""
        for session in self._sessions.of(_ALL):
            with contextlib.suppress(threads.HungError):
                threads.call_blocking((self, session.id, session.run), partial(self._read, session, now), _READ_S)
        return [self._found.popleft() for _ in range(len(self._found))]

    def _read(self, session: _Session, now: float) -> None:
        if not session.until and session.has_left(now):
            session.until = now
        for path in self._files(session, now):
            with contextlib.suppress(OSError):
                self._found += self._usage_in(path, session)
        if session.until and now > session.until + _LAST_LINES_S:
            self._sessions.pop((session.id, session.run))

    def _files(self, session: _Session, now: float) -> list[Path]:
        found = list(named := session.named)
        for path in named:
            with contextlib.suppress(OSError):
                found += self._subagent_files(path, session.id, now)
        return list(dict.fromkeys(found))

    def _usage_in(self, path: Path, session: _Session) -> Iterator[Event]:
        position, read = session.files.get(path, (None, None))
        if is_unchanged(path, position) or not path.is_file():
            return
        names = session.id, self._hasher.name(session.id)
        with path.open("rb") as file:
            tail = Tail(file, position)
            if read is None or tail.restarted:
                read = self._reader(path, session.id)
            for event in (event for line in tail.lines() for event in read(line)):
                at = event.at or 0
                if event.kind == "usage" and event.run in names and session.since <= at <= (session.until or at):
                    yield replace(event, run=session.run)
            session.files[path] = tail.position(), read
