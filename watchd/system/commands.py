"""Runs a configured command: no shell, a process group of its own, bounded output, and none of watchd's secrets."""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, cast

from watchd.system.processes import end_group, signal_group
from watchd.system.timeouts import timeout
from watchd.units import span

_INHERITED = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"]
_INHERITED += ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"]  # for `systemctl --user`
_KEPT_BYTES = 65536
_BURST_BYTES, _REST_S = 2**20, 0.05  # reading a flood as fast as it comes would take all of the event loop


class CannotRunError(Exception):
    """A probe or command gave no answer. That is never the same as a failing one."""


class Child(asyncio.SubprocessProtocol):
    """asyncio's own `Process.wait` would also wait for any grandchild that holds the pipes."""

    transport: asyncio.SubprocessTransport

    def __init__(self, keep: int) -> None:
        self._output, self._keep = {1: b"", 2: b""}, keep
        self._exited, self._drained = asyncio.Event(), asyncio.Event()
        self._burst = 0

    @classmethod
    async def start(
        cls, command: Sequence[str], directory: Path, env: Mapping[str, str], keep: int = _KEPT_BYTES
    ) -> Self:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        try:
            transport, child = await asyncio.get_running_loop().subprocess_exec(
                lambda: cls(keep),
                *command,
                cwd=directory,
                env=inherited | dict(env),
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            what = "its working directory" if error.filename == directory else f"`{command[0]}`"
            raise CannotRunError(f"{what} cannot be used: {error.strerror}") from None
        except ValueError as error:
            raise CannotRunError(f"`{command[0]}` cannot be run: {error}") from None
        child.transport = transport
        return child

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output[fd] = (self._output[fd] + data)[-self._keep :]
        self._burst += len(data)
        if self._burst >= _BURST_BYTES:
            self._burst, pipe = 0, cast(asyncio.ReadTransport, self.transport.get_pipe_transport(fd))
            pipe.pause_reading()
            asyncio.get_running_loop().call_later(_REST_S, pipe.resume_reading)

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()
        asyncio.get_running_loop().call_soon(lambda: self.transport.close())

    @property
    def pid(self) -> int:
        return self.transport.get_pid()

    @property
    def stdout_bytes(self) -> bytes:
        return self._output[1]

    def last_lines(self, count: int = 3) -> str:
        streams = (data.decode(errors="replace").splitlines() for data in self._output.values())
        tails = ([line.strip() for line in lines if line.strip()][-count:] for lines in streams)
        return " | ".join(line for tail in tails for line in tail)

    def close_pipes(self) -> None:
        for fd in self._output:
            cast(asyncio.ReadTransport, self.transport.get_pipe_transport(fd)).close()

    async def wait(self) -> int:
        await self._exited.wait()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._drained.wait(), 0.2)
        return self.transport.get_returncode() or 0


async def run_probe(
    command: Sequence[str],
    directory: Path,
    env: Mapping[str, str],
    seconds: float,
    keep: int = _KEPT_BYTES,
) -> tuple[int, Child]:
    """Its exit status and output. A probe leaves nothing running behind it."""
    child = await Child.start(command, directory, env, keep)
    try:
        async with timeout(seconds):
            status = await child.wait()
    except TimeoutError:
        await end_group(child.pid)
        raise CannotRunError(f"`{command[0]}` did not finish within {span(seconds)}") from None
    finally:
        signal_group(child.pid, signal.SIGKILL)
        child.close_pipes()  # a descendant that left the group may hold them for ever
    if status < 0:
        raise CannotRunError(f"`{command[0]}` was ended by signal {-status}")
    if status in (126, 127):  # how shells say that a program is missing or not executable
        raise CannotRunError(f"`{command[0]}` could not run a program: {child.last_lines()}")
    return status, child
