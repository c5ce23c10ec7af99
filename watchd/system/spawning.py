"""Starts a process off the event loop, as a start waits for the working directory and the program's file."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from watchd.system import paths, threads

if sys.version_info < (3, 11, 5):  # these keep the GIL until the child of a vfork has loaded its program
    subprocess._USE_VFORK = False  # type: ignore[misc]


class TooLateError(Exception):
    pass


class Spawn:
    """A process that has been given up on never goes on to run its program."""

    def __init__(self, command: Sequence[str], directory: Path, env: Mapping[str, str], by: float | None) -> None:
        self._command, self._directory, self._env, self._by = command, directory, env, by
        self._started: Future[subprocess.Popen[bytes]] = threads.Call()
        self._parent: int | None = None  # the thread, while it starts the process
        self._given_up = False
        self.exited: Future[None]

    async def start(self) -> subprocess.Popen[bytes]:
        """Raises `OSError`, `ValueError`, or `TooLateError` once the date `by` has passed."""
        seconds = paths.HUNG_S if self._by is None else min(paths.HUNG_S, self._by - time.time())
        if seconds <= 0:
            raise TooLateError
        try:
            return await paths.call(self._directory, self._look_and_start, seconds, ("start", self._command[0]))
        except BaseException:
            self._give_up()
            raise

    def _look_and_start(self) -> subprocess.Popen[bytes]:
        # Better that this thread hangs than the child, which has a copy of every open file until its program is loaded.
        program = self._command[0]
        shutil.which(self._directory / program if "/" in program else program, path=self._env.get("PATH"))
        self.exited = threads.start(self._start_and_wait)
        return self._started.result()

    def _start_and_wait(self) -> None:
        """The thread has no other child, so the process can be found before `Popen` has returned."""
        self._parent = threading.get_native_id()
        try:
            if self._given_up or (self._by is not None and time.time() > self._by):
                raise TooLateError
            process = subprocess.Popen(
                self._command,
                cwd=self._directory,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except Exception as error:  # it is raised in `start`
            self._started.set_exception(error)
            return
        finally:
            self._parent = None
        self._started.set_result(process)
        process.wait()

    def _give_up(self) -> None:
        self._given_up = True
        if parent := self._parent:
            with contextlib.suppress(OSError):  # only Linux lists a thread's children
                for pid in Path(f"/proc/self/task/{parent}/children").read_text().split():
                    if self._parent:  # else the thread may have gone on to other work
                        os.kill(int(pid), signal.SIGKILL)
        self._started.add_done_callback(_discard)


def _discard(started: Future[subprocess.Popen[bytes]]) -> None:
    if started.exception() is None:
        process = started.result()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipe.close()
