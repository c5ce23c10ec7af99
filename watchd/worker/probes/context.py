"""Where a probe runs, and what it knows of the run."""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from watchd.system import paths
from watchd.system.commands import CannotRunError, Child
from watchd.system.httpclient import Http
from watchd.system.threads import HungError
from watchd.tasks.filling import Filler
from watchd.tasks.task import Task
from watchd.tasks.values import OF_ONE_RUN
from watchd.worker.probes.command_queue import Command, CommandQueue

T = TypeVar("T")

DIRECTORY = "the working directory"
_FILE_SECONDS = 30
_SCRIPT_BYTES = 2**20


@dataclass(frozen=True)
class ProbeContext:
    workdir: Path | None
    confined_to: Task | None  # whose directory it must lie in, if it comes from evidence
    config_folder: Path
    env: Mapping[str, str]
    since: float  # when the turn began
    http: Http
    started_at: float = 0  # when the run began
    pins: Mapping[str, str] = field(default_factory=dict)
    first_directory: Path | None = None  # before the agent moved into a worktree
    task: str | None = None
    urgent: bool = False
    run_host: str | None = None  # as in `ProbeOrder`
    fill: Filler = field(default_factory=lambda: Filler({}))
    commands: CommandQueue = field(default_factory=CommandQueue)
    slots: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)  # the probe holds one, except in the queue

    def directory(self) -> Path:
        """It blocks, as do `command_directory` and `path`, so all three run through `in_thread`."""
        if self.workdir is None and self.confined_to and self.run_host is not None:
            there = f"the host {self.run_host}" if self.run_host else "another host"
            raise CannotRunError(f"the run is on {there}, and watchd sees only the files of {socket.gethostname()}")
        if self.workdir is None:
            raise CannotRunError("there is no working directory: set the task's `workdir` or `match.workdir`")
        # A link may have been swapped since the run reported its directory.
        directory = self.workdir.resolve()
        if self.confined_to and not self.confined_to.covers(directory):
            raise CannotRunError("the run's directory is no longer under `match.workdir`")
        if not directory.is_dir():
            raise CannotRunError("the working directory does not exist")
        return directory

    def command_directory(self) -> Path:
        """A task that speaks of no directory at all runs its commands beside the config."""
        return self.directory() if self.workdir or self.confined_to else self.config_folder

    def path(self, name: str) -> Path:
        path = Path(name).expanduser()
        return path if path.is_absolute() else self.directory() / path

    async def in_thread(self, name: str, work: Callable[[], T]) -> T:
        """For work that reads files or parses a body. `name` is the file's, or else what an error calls it."""
        path = Path(self.workdir or self.config_folder, os.path.expanduser(name))  # noqa: ASYNC240, PTH111
        try:
            return await paths.call(path, work, _FILE_SECONDS, self.task)
        except HungError:
            raise CannotRunError(f"{name} could not be read: it does not answer") from None
        except FileNotFoundError:
            raise CannotRunError(f"{name} does not exist") from None
        except OSError as error:
            raise CannotRunError(f"{name} cannot be read: {error.strerror}") from None

    async def run(self, arguments: Sequence[str], seconds: float, *, alone: bool = False) -> tuple[int, Child]:
        """Unless it is to run `alone`, other runs that wait for the same command may get the same answer."""
        directory = await self.in_thread(DIRECTORY, self.command_directory)
        unread = () if alone else await self.in_thread(arguments[0], lambda: _unread(arguments, directory))
        command = Command(arguments, self.env, seconds, self.urgent, for_any_run=not alone, unread=unread)
        self.slots.release()
        try:
            return await self.commands.run(self.task, directory, command)
        finally:
            await self.slots.acquire()


def _unread(arguments: Sequence[str], directory: Path) -> tuple[str, ...]:
    """Those of the run's variables that neither the command nor a script that it names mentions."""
    unread: tuple[str, ...] = OF_ONE_RUN
    for word in dict.fromkeys(word for argument in arguments for word in [argument, *argument.split()]):
        script = b""
        with suppress(OSError, ValueError):
            path = directory / word.strip("'\";")
            if path.is_file() and path.stat().st_size <= _SCRIPT_BYTES:
                script = path.read_bytes()
        unread = tuple(name for name in unread if name not in word and name.encode() not in script)
    return unread
