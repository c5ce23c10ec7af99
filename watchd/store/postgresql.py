"""PostgreSQL: one lock lets one node write at a time, and each node holds a second lock on its own name."""

import time
import zlib
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from watchd.errors import StoreError

_WRITE, _NAME = 0x77617401, 0x77617402  # classes of advisory locks
_LOCK_TIMED_OUT = "55P03"
# Either side notices within about ten seconds that the other's host has gone. The address may say otherwise.
_CONNECTION = {
    "application_name": "watchd",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "11000",
}
_SESSION = """
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 11000; SET lock_timeout = '1s'; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_TAKE_LOCK = text(f"SELECT extract(epoch FROM clock_timestamp())::float8 FROM pg_advisory_xact_lock({_WRITE}, 0)")
_IN_LOCK = f"""
    FROM pg_locks WHERE locktype = 'advisory' AND classid = {_WRITE} AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_WHOSE_LOCK = text(f"SELECT virtualtransaction {_IN_LOCK}")
_END_LOCK = text(f"SELECT pg_terminate_backend(pid) {_IN_LOCK} AND virtualtransaction = :holder")


def shown(url: str) -> str:
    """Without the user, the password or the options, which may hold one too."""
    return f"the PostgreSQL database `{make_url(url).database}`"


def engine(url: str, node: str | None = None) -> Engine:
    """If another daemon has the name `node`, connecting raises `BlockingIOError`."""
    address = make_url(url).set(drivername="postgresql+psycopg")
    try:
        made = create_engine(address.set(query={**_CONNECTION, **address.query}), hide_parameters=True)
    except (ArgumentError, ValueError):
        fix = "write the hosts before the database, like host1:5432,host2:5432/watchd"
        raise StoreError(f"{shown(url)} has a `host` or `port` in its address that cannot be read: {fix}") from None

    @event.listens_for(made, "connect")
    def configure(connection: Any, _: Any) -> None:
        from psycopg.errors import LockNotAvailable

        connection.adapters.register_dumper(str, _text_dumper())
        connection.execute(_SESSION)
        try:
            if node:  # the wait is for the server to notice that the previous daemon has died
                connection.execute(f"SELECT pg_advisory_lock({_NAME}, {zlib.crc32(node.encode()) >> 1})")
        except LockNotAvailable:
            connection.close()
            raise BlockingIOError from None
        connection.commit()

    return made


def _text_dumper() -> type:
    from psycopg.types.string import StrDumperUnknown

    class Dumper(StrDumperUnknown):
        def dump(self, obj: str) -> Any:
            """PostgreSQL refuses NUL, and one look-up with it would fail every job of its transaction."""
            return super().dump(obj.replace("\0", "\ufffd"))

    return Dumper


def take_lock(db: Connection, patience: float) -> float:
    """Begins a transaction that no other node's overlaps, and returns the server's time.

    A node that keeps the lock for `patience` is taken to be frozen, and its transaction is ended. The server's own
    idle timeout would miss a node that froze in the middle of a statement.
    """
    waited_for, since = None, 0.0
    while True:
        try:
            return float(db.execute(_TAKE_LOCK).scalar_one())
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_TIMED_OUT:
                raise
        db.rollback()
        if (holder := db.scalar(_WHOSE_LOCK)) != waited_for:
            waited_for, since = holder, time.monotonic()
        elif holder and time.monotonic() - since >= patience - 1:  # the first wait took that second
            db.execute(_END_LOCK, {"holder": holder})
