"""Opens the database for one daemon, brings its tables up to date, and runs transactions."""

import fcntl
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from watchd.store.facts import Facts
from watchd.store.incidents import Incidents
from watchd.store.notices import Notices
from watchd.store.retention import Retention
from watchd.store.runs import Runs


class StoreError(Exception):
    """The database cannot be used just now. Nothing of the transaction was kept."""


@contextmanager
def _as_store_error(path: Path) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise StoreError(f"{path}: {error.orig}") from None
    except CommandError:
        raise StoreError(f"{path} was written by a newer watchd: upgrade watchd to open it") from None
    except BlockingIOError:
        raise StoreError(f"{path} is in use by another watchd: stop that one, or give this one its own") from None
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None


def _path_of(url: str) -> Path:
    return Path(url.removeprefix("sqlite:///"))


def _engine(path: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"isolation_level": None})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")  # an acknowledgement or an intent must survive a power cut
        connection.execute("PRAGMA wal_autocheckpoint=8000")  # pages; every commit rewrites many of the same ones
        connection.execute("PRAGMA cache_size=-16000")  # kB

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")  # the driver would leave reads and migrations outside the transaction

    return engine


class Store:
    """Not for two threads at once."""

    def __init__(self, url: str) -> None:
        self._path = path = _path_of(url)
        with ExitStack() as stack, _as_store_error(path):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Two daemons on one file would each act on every incident.
            lock = os.open(f"{path.resolve()}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not path.exists():
                path.touch(0o600)
            engine = _engine(path)
            stack.callback(engine.dispose)
            self._db = db = stack.enter_context(engine.connect())
            self.facts, self.runs, self.incidents, self.notices = Facts(db), Runs(db), Incidents(db), Notices(db)
            self.retention = Retention(db)
            with db.begin():
                config = Config(attributes={"connection": db})
                config.set_main_option("script_location", "watchd.store:migrations")
                command.upgrade(config, "head")
                if not self.facts.read("key"):
                    self.facts.write("key", {"hash": secrets.token_hex(32)})
                self.key = bytes.fromhex(self.facts.read("key")["hash"])
            self.close = stack.pop_all().close

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Begins at the first query, so one that asks nothing of the database costs nothing."""
        with _as_store_error(self._path):
            try:
                yield
                self._db.commit()
            except BaseException:
                self._db.rollback()
                raise


@contextmanager
def reading(url: str) -> Iterator[tuple[Facts, Runs]]:
    """For reading a database that a daemon may be using."""
    path = _path_of(url)
    with _as_store_error(path):
        path.stat()
        with _engine(path).connect() as db:
            yield Facts(db), Runs(db)


def read_key(url: str) -> bytes:
    with reading(url) as (facts, _):
        return bytes.fromhex(facts.read("key")["hash"])
