"""Calls on a user's path, which may lie on a mount that does not answer.

Each first looks at the folders that lead to its path, from the top. Those who ask about a folder at the same time share
one call, so a dead mount keeps one thread however many paths lie on it, and that thread shows which folder hangs.
"""

import contextlib
import os
import stat
from collections.abc import Callable
from concurrent.futures import wait
from pathlib import Path
from typing import TypeVar

from watchd.system import threads
from watchd.system.threads import Call, HungError

T = TypeVar("T")

SLOW_S = 2  # what can do without a path's answer goes on after that long
HUNG_S = 10
_MAX_LINKS = 40
_asking: dict[str, Call] = {}  # by folder
_settings: dict[Path, str] = {}


async def call(path: str | Path, work: Callable[[], T], seconds: float | None = None, purpose: object = None) -> T:
    """Raises `HungError`. Calls for one path and purpose run one at a time."""
    seconds = HUNG_S if seconds is None else seconds
    try:
        return await threads.call((str(path), purpose), lambda: _after_walk(path, work, seconds), seconds)
    except HungError:
        raise HungError(path) from None


def call_blocking(path: str | Path, work: Callable[[], T], purpose: object = None) -> T:
    """As `call`, for a thread that has other work to go on with. It waits `SLOW_S`."""
    try:
        return threads.call_blocking((str(path), purpose), lambda: _after_walk(path, work, SLOW_S), SLOW_S)
    except HungError:
        raise HungError(path) from None


async def require_answer(directory: Path) -> None:
    """Raises `HungError`, and nothing for a directory that is missing or forbidden."""
    await call(directory, lambda: _ask(_Walk(directory).run(HUNG_S), HUNG_S, server=True), purpose="answer")


def resolve(path: str | Path) -> tuple[str, bool]:
    """Its real path, and whether all of it answered. From a folder that does not, the rest is taken as written."""
    walk = _Walk(path)
    walking = threads.start(lambda: walk.run(SLOW_S))
    while not wait([walking], SLOW_S / 8).done:  # only a slow folder ends the wait, not a busy host
        place, as_written = walk.position
        if (asking := _asking.get(place)) and asking.age_s >= SLOW_S:
            return as_written, False
    try:
        return walking.result(), True
    except HungError:
        return walk.position[1], False


def resolve_setting(path: Path) -> Path:
    """For a path in a config. A reload while it hangs must not change what it stands for."""
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null byte")
    found, answers = resolve(path)
    if answers:
        _settings[path] = found
    return Path(_settings.get(path, found))


def ask_soon(mount: str) -> None:
    """It does not wait. If the mount gives no answer, `unanswered` shows that."""
    if mount not in _asking:
        threads.start(lambda: _ask(_Walk(mount).run(SLOW_S), 0, server=True))


def unanswered() -> dict[str, float]:
    """Each folder that is being asked about, and for how many seconds."""
    return {folder: asking.age_s for folder, asking in _asking.copy().items()}


def _after_walk(path: str | Path, work: Callable[[], T], seconds: float) -> T:
    _Walk(path).run(min(seconds, HUNG_S))
    return work()


class _Walk:
    """`os.path.realpath`, which another thread can watch."""

    def __init__(self, path: str | Path) -> None:
        self._path = str(Path(path).absolute())
        self.position = "/", self._path  # what it asks about, and the result if no more links follow

    def run(self, seconds: float) -> str:
        done, rest, links = "/", self._path.split("/"), 0
        while rest:
            place = os.path.normpath(os.path.join(done, rest.pop(0)))  # noqa: PTH118
            if place == done:
                continue
            self.position = place, os.path.normpath("/".join([place.rstrip("/"), *rest]) or "/")
            if (target := _ask(place, seconds)) is None or (links := links + 1) > _MAX_LINKS:
                done = place
            else:
                done, rest = "/" if target.startswith("/") else done, [*target.split("/"), *rest]
        return done


def _ask(place: str, seconds: float, *, server: bool = False) -> str | None:
    """Its target, if it is a link. With `server`, the file system's cache cannot answer in its server's place."""

    def look() -> str | None:
        try:
            with contextlib.suppress(OSError, ValueError):  # an error is an answer
                if server:
                    os.statvfs(place)
                return os.readlink(place) if stat.S_ISLNK(os.lstat(place).st_mode) else None  # noqa: PTH115
            return None
        finally:
            del _asking[place]

    if (asking := _asking.setdefault(place, own := Call())) is own:
        own.run(look)
    elif not wait([asking], max(0, seconds - asking.age_s)).done:
        raise HungError(place)
    target: str | None = asking.result()
    return target
