"""The status files in `<home>/sessions`: which process has a session open, and whether it waits for a person."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from watchd.adapter import Batch, Event, Redactor, jsonlines, toolkit
from watchd.adapter.wrapping import variable_for

from .launch import resume_route
from .records import WAITS, is_interactive, record_of

_CURSOR = "status:"


class Status(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    pid: int = Field(ge=1, lt=2**31)
    session_id: str = Field(pattern=r"^[\w-]+$")
    cwd: str | None = None
    started_at: int | None = Field(None, gt=0, lt=10**13)
    proc_start: int | None = None
    pid_domain: str | None = None
    entrypoint: str | None = None
    messaging_socket_path: str | None = None
    status: str | None = None
    waiting_for: str | None = None
    status_updated_at: int | None = Field(None, gt=0, lt=10**13)


class Host:
    """What the process table says of a status file's process."""

    def shares_pids(self, status: Status) -> bool:
        """A container that mounts the same home has pids of its own."""
        with contextlib.suppress(OSError):
            return status.pid_domain is None or status.pid_domain.endswith(str(Path("/proc/self/ns/pid").readlink()))
        return True

    def birth(self, status: Status) -> float | None:
        if status.proc_start is None:
            return toolkit.processes.born(status.pid)
        return status.proc_start / os.sysconf("SC_CLK_TCK")

    def lives(self, pid: int, born: float | None) -> bool:
        return toolkit.processes.state_of(pid, born) != "gone"

    def launch(self, pid: int) -> tuple[list[str] | None, Mapping[str, str]]:
        try:
            process = psutil.Process(pid)
            return process.cmdline()[1:], process.environ()
        except psutil.Error:
            return None, {}


def read_status(path: Path) -> Status | None:
    """None also while the file is being written."""
    try:
        return Status.model_validate(jsonlines.loads(jsonlines.read_bytes(path)))
    except (FileNotFoundError, ValueError):
        return None


def status_files(home: Path) -> list[Path]:
    try:
        return [path for path in (home / "sessions").iterdir() if path.suffix == ".json"]
    except FileNotFoundError:
        return []


class StatusFiles:
    """One look at them."""

    def __init__(self, home: Path, host: Host, hasher: Redactor, cursors: Mapping[str, Any], batch: Batch) -> None:
        self._host, self._hasher, self._batch = host, hasher, batch
        self.changes: list[Event] = []
        self.exits: list[Event] = []
        self.wrappings: dict[str, str] = {}
        known = {key: cursor for key, cursor in cursors.items() if key.startswith(_CURSOR)}
        self.sessions = {cursor["session"] for cursor in known.values()}
        # Processes before files: a file that is still there after its process died was left by a kill.
        dead = {key for key, cursor in known.items() if cursor["pid"] and not host.lives(cursor["pid"], cursor["born"])}
        files = {f"{_CURSOR}{path.name}": path for path in status_files(home)}
        for key, cursor in known.items():
            # The file can vanish for a moment while its process winds up, so only the death of both is an exit.
            if key in dead or (key not in files and not cursor["pid"]):
                batch.cursors[key] = None
                if key not in files:
                    self.exits.append(record_of(cursor["session"]).event("exit", pid=cursor["pid"]))
        for key, path in files.items():
            if key not in dead and (status := read_status(path)):
                self._follow(key, status, known.get(key))

    def _follow(self, key: str, status: Status, cursor: Mapping[str, Any] | None) -> None:
        session = self._hasher.name(status.session_id)
        if cursor and cursor["session"] != session:  # /clear or /resume
            self.exits.append(record_of(cursor["session"]).event("exit", pid=cursor["pid"]))
            cursor = None
        if cursor is None:
            pid, born = (status.pid, self._host.birth(status)) if self._host.shares_pids(status) else (None, None)
            if pid and not self._host.lives(pid, born):
                return
            cursor = {"session": session, "pid": pid, "born": born, "said": None}
            self.changes.append(self._start(status, pid, born))
        self.sessions.add(status.session_id)
        said = self._hasher.exact([status.status, status.waiting_for, status.status_updated_at])
        if said != cursor["said"]:
            self._batch.cursors[key] = {**cursor, "said": said}
            self.changes += _status_events(status)

    def _start(self, status: Status, pid: int | None, born: float | None) -> Event:
        arguments, environ = self._host.launch(pid) if pid else (None, {})
        route = {"inbox": str(pid)} if pid and status.messaging_socket_path else {}
        route |= resume_route(status.entrypoint, arguments)
        if wrapping := environ.get(variable_for("claude")):
            self.wrappings[status.session_id] = wrapping
        task, retry_of = environ.get("WATCHD_TASK") or None, environ.get("WATCHD_RETRY_OF") or None
        record = record_of(status.session_id, status.started_at and status.started_at / 1000, None, task, retry_of)
        interactive = is_interactive(status.entrypoint)
        return record.start(None, workdir=status.cwd, pid=pid, born=born, interactive=interactive, route=route)


def _status_events(status: Status) -> Iterator[Event]:
    record = record_of(status.session_id, status.status_updated_at and status.status_updated_at / 1000)
    if status.status == "waiting":
        kind: toolkit.DependencyKind = "approval" if status.waiting_for == "permission prompt" else "input"
        yield record.wait(f"{WAITS.prompt}status", kind, status.waiting_for)
    elif status.status:
        yield record.resume(WAITS.prompt)
        if status.status == "idle":
            yield record.event("idle")
