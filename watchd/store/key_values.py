"""Small JSON values, by scope and name."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, select

from watchd.runs.downtime import Downtime
from watchd.store.records import Records
from watchd.store.schema import facts

_READ = select(facts.c.name, facts.c.data).where(facts.c.scope == bindparam("scope"))
_OF_ONE_NODE = ("cursors.", "source_errors", "probes")  # each node has its own host's files and processes


class KeyValues(Records):
    def __init__(self, connection: Connection, node: str | None = None) -> None:
        super().__init__(connection)
        self._node = node
        self.written: set[str] = set()  # scopes, for telling other nodes

    def of(self, node: str) -> "KeyValues":
        return KeyValues(self._db, node)

    def read(self, scope: str) -> dict[str, Any]:
        rows = self._db.execute(_READ, {"scope": self._stored_as(scope)})
        return {json.loads(f'"{name}"'): json.loads(data) for name, data in rows}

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
            self.written.add(scope)
        scope = self._stored_as(scope)
        # Escaped, as a name may come from a file's, with bytes that no database takes.
        values = {json.dumps(name)[1:-1]: value for name, value in values.items()}
        kept = {name: value for name, value in values.items() if value is not None}
        self._upsert(facts, [{"scope": scope, "name": name, "data": json.dumps(value)} for name, value in kept.items()])
        for name in values.keys() - kept.keys():
            self._db.execute(facts.delete().where(facts.c.scope == scope, facts.c.name == name))

    def downtime(self) -> Downtime:
        return Downtime([(start, end) for start, end in self.read("sight").get("blind", [])])

    def _stored_as(self, scope: str) -> str:
        return f"{scope}@{self._node}" if self._node and scope.startswith(_OF_ONE_NODE) else scope
