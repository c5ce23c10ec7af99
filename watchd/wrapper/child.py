"""The command's process, and the signals that are meant for it."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from watchd.adapter.hook_adapter import is_shared_server
from watchd.system.processes import family_of, is_running, signal_all, with_variable

_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
_TO_STOP = (*_FROM_THE_TERMINAL, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (*_TO_STOP, signal.SIGUSR1, signal.SIGUSR2)
_MARK = "WATCHD_COMMAND_ID"  # finds a process whose parent has left
_GRACE_S = 10  # for an agent to save its session
_LEFT_OVER_S = 2


class SignalledError(BaseException):
    """`watchd run` was told to stop while its command was not running."""

    def __init__(self, number: int) -> None:
        self.number = number


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """So that what `watchd run` has set up is taken down again."""

    def stop(number: int, _: object) -> None:
        for each in heeded:
            signal.signal(each, lambda *_: None)  # a second one would cut that short
        raise SignalledError(number)

    heeded = [number for number in _TO_STOP if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    with _handling(heeded, stop):
        yield


@contextlib.contextmanager
def _handling(numbers: Sequence[signal.Signals], handler: Callable[[int, object], None]) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, each in earlier.items():
            signal.signal(number, each)


class Child:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], mark: str) -> None:
        """Raises OSError."""
        self._mark = mark
        self._process = subprocess.Popen(command, env={**env, _MARK: mark}, close_fds=False)
        self.pid = self._process.pid
        self._told: tuple[int, float] | None = None  # the latest signal to stop, and when it came
        self._family: set[psutil.Process] = set()

    def passing_signals_on(self) -> contextlib.AbstractContextManager[None]:
        def pass_on(number: int, _: object) -> None:
            if number in _TO_STOP and number not in ignored:
                self._told = number, time.monotonic()
                self._note_family()
            if not (number in _FROM_THE_TERMINAL and _in_foreground()):  # then the terminal has told the child itself
                self._process.send_signal(number)

        ignored = [number for number in _TO_STOP if signal.getsignal(number) == signal.SIG_IGN]
        return _handling(_PASSED_ON, pass_on)

    def wait(self, seconds: float | None = None) -> int | None:
        """Its exit status, which is negative for a signal. None if it still runs."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    @property
    def stopped_by(self) -> int | None:
        """The signal that told it to stop. A program may take Ctrl-C to mean less, and work on."""
        number, at = self._told or (None, 0)
        return None if number == signal.SIGINT and time.monotonic() - at > _GRACE_S else number

    def stop(self) -> int:
        """Asks, then forces."""
        self._note_family()
        self._process.terminate()
        signal_all(self._family, signal.SIGTERM)
        if self.wait(_GRACE_S) is None:
            self._note_family()
            self._process.kill()
        self.end_family()
        return self._process.wait()

    def end_family(self) -> None:
        """What it had started when it was told to stop, and has left behind."""
        self._note_family(with_variable(_MARK, self._mark))
        signal_all(self._family, signal.SIGTERM)
        deadline = time.monotonic() + _LEFT_OVER_S
        while any(map(is_running, self._family)) and time.monotonic() < deadline:
            time.sleep(0.05)
        signal_all(self._family, signal.SIGKILL)

    def _note_family(self, more: Iterable[psutil.Process] = ()) -> None:
        pid = self.pid if self._process.returncode is None else None  # else a stranger may have it
        self._family |= {each for each in family_of(pid, is_shared_server, more) if each.pid != pid}


def _in_foreground() -> bool:
    with contextlib.suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
