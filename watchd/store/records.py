"""What the groups of queries share."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Table
from sqlalchemy.dialects import postgresql, sqlite

from watchd.errors import BusyError
from watchd.store.postgresql import NAMED_LOCKS

_NAMES_PER_QUERY = 5000


@cache
def _insert(table: Table) -> Executable:
    return table.insert()


@cache
def _upsert(table: Table, dialect: str) -> Executable:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    changes = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


class Records:
    def __init__(self, connection: Connection) -> None:
        self._db, self.is_shared = connection, connection.dialect.name == "postgresql"

    def try_lock(self, name: str) -> bool:
        """Until the commit, unless another node has it. What it guards must be read after this."""
        query = "SELECT pg_try_advisory_xact_lock(?, ?)"
        return not self.is_shared or self._ask(query, NAMED_LOCKS, zlib.crc32(name.encode()) >> 1)[0][0]

    def lock(self, name: str) -> None:
        if not self.try_lock(name):
            raise BusyError

    def _insert(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self._db.execute(_insert(table), rows)

    def _upsert(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self._db.execute(_upsert(table, self._db.dialect.name), rows)

    # For statements that run in every transaction, where building one would cost more than the database's work.

    def _ask(self, query: str, *values: object) -> Sequence[Any]:
        return self._db.exec_driver_sql(self._in_dialect(query), values).all()

    def _ask_for(self, query: str, names: Sequence[str]) -> Iterator[Any]:
        """`query` ends in the column that must hold one of the names."""
        for start in range(0, len(names), _NAMES_PER_QUERY):
            some = names[start : start + _NAMES_PER_QUERY]
            if self.is_shared:
                yield from self._ask(f"{query} = ANY(?::text[])", list(some))
            else:
                yield from self._ask(f"{query} IN ({','.join('?' * len(some))})", *some)

    def _for_each(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            self._db.exec_driver_sql(self._in_dialect(statement), rows[0] if len(rows) == 1 else list(rows))

    def _in_dialect(self, statement: str) -> str:
        return statement.replace("%", "%%").replace("?", "%s") if self.is_shared else statement
