"""Small JSON values, by scope and name."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, select

from watchd.errors import BusyError
from watchd.runs.downtime import Downtime
from watchd.store.records import Records
from watchd.store.schema import facts

_READ = select(facts.c.name, facts.c.data).where(facts.c.scope == bindparam("scope"))
_SWAP = """
    INSERT INTO facts (scope, name, data) VALUES (?, ?, ?)
    ON CONFLICT (scope, name) DO UPDATE SET data = excluded.data WHERE facts.data = ? RETURNING 1
"""
_OF_ONE_NODE = ("cursors.", "source_errors", "probes")  # each node has its own host's files and processes


def _by_name(rows: Iterable[Any]) -> dict[str, Any]:
    return {json.loads(f'"{name}"'): json.loads(data) for name, data in rows}


class KeyValues(Records):
    def __init__(self, connection: Connection, node: str | None = None) -> None:
        super().__init__(connection)
        self._node = node
        self.written: list[str] = []  # the scope of each write in this transaction

    def of(self, node: str) -> "KeyValues":
        return KeyValues(self._db, node)

    def read(self, scope: str) -> dict[str, Any]:
        rows = self._db.execute(_READ, {"scope": self._stored_as(scope)})
        return _by_name(rows)

    def read_with_time(self, *scopes: str) -> tuple[float, list[dict[str, Any]]]:
        """PostgreSQL's time comes in the same round trip."""
        clock = "(SELECT extract(epoch FROM clock_timestamp())::float8 AS now) clock"
        query = f"SELECT now, scope, name, data FROM {clock} LEFT JOIN facts ON scope = ANY(?::text[])"
        rows = self._ask(query, list(scopes))
        return rows[0][0], [_by_name(row[2:] for row in rows if row[1] == scope) for scope in scopes]

    def has(self, scope: str, name: str) -> bool:
        return self._db.scalar(_READ.where(facts.c.name == name), {"scope": self._stored_as(scope)}) is not None

    def pop(self, scope: str, name: str) -> Any:
        """Of two nodes that try at once, one gets None."""
        own = facts.c.scope == self._stored_as(scope), facts.c.name == name
        data = self._db.scalar(select(facts.c.data).where(*own))
        taken = data and self._db.execute(facts.delete().where(*own, facts.c.data == data)).rowcount
        return json.loads(data) if taken else None

    def write(self, scope: str, values: Mapping[str, Any]) -> None:
        """None deletes a value."""
        if values:
            self.written.append(scope)
        scope = self._stored_as(scope)
        # Escaped, as a name may come from a file's, with bytes that no database takes.
        values = {json.dumps(name)[1:-1]: value for name, value in values.items()}
        kept = {name: value for name, value in values.items() if value is not None}
        self._upsert(facts, [{"scope": scope, "name": name, "data": json.dumps(value)} for name, value in kept.items()])
        for name in values.keys() - kept.keys():
            self._db.execute(facts.delete().where(facts.c.scope == scope, facts.c.name == name))

    def swap(self, scope: str, name: str, old: Any, new: Any) -> None:
        """For a value that any node may change. Raises `BusyError` if one has, since this node read `old`."""
        self.written.append(scope)
        if not self.is_shared:
            self.write(scope, {name: new})
        elif not self._ask(_SWAP, scope, json.dumps(name)[1:-1], json.dumps(new), json.dumps(old)):
            raise BusyError

    def downtime(self) -> Downtime:
        lists = (periods for name, periods in self.read("sight").items() if name.startswith("blind"))
        return Downtime().joined((start, end) for periods in lists for start, end in periods)

    def save_downtime(self, downtime: Downtime) -> None:
        """Each node under its own name, so that none waits for another."""
        self.write("sight", {f"blind {self._node}" if self._node else "blind": downtime.periods})

    def rewind_downtime(self, seconds: float) -> None:
        lists = {name: periods for name, periods in self.read("sight").items() if name.startswith("blind")}
        self.write("sight", {name: [(a - seconds, b - seconds) for a, b in each] for name, each in lists.items()})

    def _stored_as(self, scope: str) -> str:
        return f"{scope}@{self._node}" if self._node and scope.startswith(_OF_ONE_NODE) else scope
