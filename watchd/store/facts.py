"""Small JSON values, by scope and name."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from watchd.store.records import Records
from watchd.store.schema import facts


class Facts(Records):
    def read(self, scope: str) -> dict[str, Any]:
        rows = self._db.execute(select(facts.c.name, facts.c.data).where(facts.c.scope == scope))
        return {name: json.loads(data) for name, data in rows}

    def write(self, scope: str, values: Mapping[str, Any]) -> None:
        """None deletes a value."""
        kept = {name: value for name, value in values.items() if value is not None}
        self._upsert(facts, [{"scope": scope, "name": name, "data": json.dumps(value)} for name, value in kept.items()])
        for name in values.keys() - kept.keys():
            self._db.execute(facts.delete().where(facts.c.scope == scope, facts.c.name == name))
