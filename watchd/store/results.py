"""The results of finished turns."""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, fields

from sqlalchemy import exists, select

from watchd.runs.results import Result
from watchd.store.records import Records
from watchd.store.schema import results, runs

_SHOWN = 1000
_RESULTS = select(*(results.c[each.name] for each in fields(Result)))


def utc_day(at: float) -> int:
    return int(at // 86400)


class Results(Records):
    def save(self, changed: Iterable[Result], late: Collection[str] = ()) -> None:
        """`late` has the ids of turns that arrived so long after they began that their events may be old repeats."""
        new = [each for each in changed if not (each.id in late and self._is_repeat(each))]
        rows = [asdict(it) | {"actions": json.dumps(it.actions), "utc_day": utc_day(it.ended_at)} for it in new]
        self._upsert(results, rows)

    def _is_repeat(self, result: Result) -> bool:
        """Whether the turn has a result already: in its own run, or in a deleted one of which its run is a copy."""
        stored = results.c
        copied = (stored.ended_at == result.ended_at) & ~exists().where(runs.c.id == stored.run)
        same = (stored.began_at == result.began_at, stored.runtime == result.runtime, stored.id != result.id)
        return bool(self._db.scalar(select(exists().where(*same, (stored.run == result.run) | copied))))

    def of_run(self, run: str) -> list[Result]:
        """Those of its latest turns, oldest first."""
        query = _RESULTS.where(results.c.run == run).order_by(results.c.began_at.desc(), results.c.id.desc())
        rows = self._db.execute(query.limit(_SHOWN)).mappings().all()
        return [Result(**{**row, "actions": json.loads(row["actions"])}) for row in reversed(rows)]
