"""SQLite: one file, for one daemon."""

import errno
import fcntl
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

from watchd.errors import StoreError

DAMAGED = "is damaged, or is no database. Restore a backup, or move it away to start afresh"
FULL = "cannot grow: the disk is full. Free some space"
_LOCKED = "is locked by another process. End that process's transaction"
_READ_ONLY = "cannot be written. Check the permissions of the file and of its folder"
_BY_ERRNO = {errno.ENOSPC: FULL, errno.EDQUOT: FULL, errno.EACCES: _READ_ONLY, errno.EROFS: _READ_ONLY}
_BY_CODE = {
    sqlite3.SQLITE_FULL: FULL,
    sqlite3.SQLITE_IOERR_SHMSIZE: FULL,
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CORRUPT: DAMAGED,
    sqlite3.SQLITE_NOTADB: DAMAGED,
}
_LOCK_WAIT_S = 2


def fault_of(error: BaseException | None) -> str | None:
    """What is wrong with the database and what to do, if the error is one that an operator can cure."""
    if isinstance(error, OSError):
        return _BY_ERRNO.get(error.errno or 0)
    code = getattr(error, "sqlite_errorcode", 0)
    return _BY_CODE.get(code) or _BY_CODE.get(code & 0xFF)  # the low byte is the family


def path_of(url: str) -> Path:
    return Path(url.removeprefix("sqlite:///"))


def engine(path: Path, *, writing: bool = False, durable: bool = True) -> Engine:
    options = {"isolation_level": None, "timeout": _LOCK_WAIT_S}
    made = create_engine(URL.create("sqlite", database=str(path)), connect_args=options)

    @event.listens_for(made, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        # An acknowledgement or an intent must survive a power cut.
        connection.execute(f"PRAGMA synchronous={'FULL' if durable else 'OFF'}")
        connection.execute("PRAGMA wal_autocheckpoint=8000")  # pages; every commit rewrites many of the same ones
        connection.execute("PRAGMA cache_size=-8000")  # kB; it always fills, and the system caches the file too

    def begin(dbapi_connection: Any) -> None:
        # The driver would leave reads and migrations outside the transaction.
        # SQLite waits for another process's lock only in a transaction that has read nothing yet.
        if not dbapi_connection.in_transaction:
            dbapi_connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")

    # Not the `begin` event: once that has raised, SQLAlchemy begins no further transaction on the connection.
    made.dialect.do_begin = begin  # type: ignore[method-assign]
    return made


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Two daemons on one file would each act on every incident, so the second gets `BlockingIOError`."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = os.open(f"{path.resolve()}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # SQLite would quietly open it for reading only
        yield
    finally:
        os.close(lock)


def back_up(database: Path, target: Path) -> None:
    """The copy is the database as of one commit. It appears whole or not at all, and only its owner can read it."""
    try:
        database.stat()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            with closing(sqlite3.connect(database)) as source:
                source.execute("VACUUM INTO ?", [str(draft)])
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(target)
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy {database} to {target}: {error}") from None
    except OSError as error:
        raise StoreError(f"cannot copy {database} to {target}: {error.strerror}") from None
