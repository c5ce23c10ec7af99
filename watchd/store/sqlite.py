"""SQLite: one file, for one daemon."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event


def path_of(url: str) -> Path:
    return Path(url.removeprefix("sqlite:///"))


def engine(path: Path) -> Engine:
    made = create_engine(URL.create("sqlite", database=str(path)), connect_args={"isolation_level": None})

    @event.listens_for(made, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")  # an acknowledgement or an intent must survive a power cut
        connection.execute("PRAGMA wal_autocheckpoint=8000")  # pages; every commit rewrites many of the same ones
        connection.execute("PRAGMA cache_size=-16000")  # kB

    @event.listens_for(made, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")  # the driver would leave reads and migrations outside the transaction

    return made


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Two daemons on one file would each act on every incident, so the second gets `BlockingIOError`."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = os.open(f"{path.resolve()}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not path.exists():
            path.touch(0o600)
        yield
    finally:
        os.close(lock)
