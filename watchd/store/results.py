"""The results of finished turns."""

import json
from collections.abc import Iterable
from dataclasses import asdict

from sqlalchemy import select

from watchd.runs.results import Result
from watchd.store.records import Records
from watchd.store.schema import results

_SHOWN = 1000


class Results(Records):
    def save(self, changed: Iterable[Result]) -> None:
        self._upsert(results, [asdict(each) | {"actions": json.dumps(each.actions)} for each in changed])

    def of_run(self, run: str) -> list[Result]:
        """Those of its latest turns, oldest first."""
        query = select(results).where(results.c.run == run).order_by(results.c.began_at.desc(), results.c.id.desc())
        rows = self._db.execute(query.limit(_SHOWN)).mappings().all()
        return [Result(**{**row, "actions": json.loads(row["actions"])}) for row in reversed(rows)]
