"""Reading files and SQLite databases that another program is writing."""

import contextlib
import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

# What a record of an unexpected shape raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_SETTLED_S = 2
_REFRESH_S = 60


class UnreadableError(Exception):
    """The message names the file and the cause, and holds none of its content."""


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableError(f"{path.name}: {error.strerror}") from None
    except sqlite3.Error as error:
        unknown = "unknown schema, " if str(error).startswith("no such") else ""
        raise UnreadableError(f"{path.name}: {unknown}{str(error).partition(' with text')[0]}") from None
    except MALFORMED:
        raise UnreadableError(f"{path.name}: unknown format") from None


@contextlib.contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """Read-only, and one snapshot. Keep it short: a reader holds up the writer's checkpoints."""
    address = f"{path.absolute().as_uri()}?mode=ro"
    with reading(path), contextlib.closing(sqlite3.connect(address, uri=True, timeout=2)) as db:
        db.text_factory = lambda data: data.decode(errors="replace")
        db.execute("BEGIN")
        yield db


def tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")}


def with_journal(path: Path) -> list[Path]:
    return [path, path.with_name(f"{path.name}-wal")]


def seconds(milliseconds: float | None) -> float:
    return float(milliseconds or 0) / 1000


class Cached(Generic[T]):
    """A reading that is taken again when one of its files changes, and once a minute."""

    def __init__(self, paths: list[Path], read: Callable[[], T]) -> None:
        self._paths, self._read = paths, read
        self._stamps: list[tuple[float, int] | None] = []
        self._until = -math.inf

    def get(self, now: float) -> T:
        stamps = [_stamp(path) for path in self._paths]
        if stamps != self._stamps or now >= self._until:
            # File times are coarse, so a file that has just changed can change again and look the same.
            settled = all(stamp is None or abs(time.time() - stamp[0]) > _SETTLED_S for stamp in stamps)
            self._value = self._read()
            self._stamps, self._until = stamps, now + _REFRESH_S if settled else now
        return self._value


def _stamp(path: Path) -> tuple[float, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime, status.st_size
