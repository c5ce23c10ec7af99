"""The results of finished turns."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, fields
from typing import Any

from sqlalchemy import Row, Select, bindparam, exists, select, text

from watchd.runs.results import Result
from watchd.store.records import Records
from watchd.store.schema import results, runs

_SHOWN = 1000
_RESULTS = select(*(results.c[each.name] for each in fields(Result)))
_STRIP = select(results.c.state, results.c.ended_at).limit(bindparam("limit"))
# It steps through `ix_results_task` from one name to the next, where DISTINCT would read every result.
_TASKS = text(
    "WITH RECURSIVE names (task) AS (SELECT min(task) FROM results UNION ALL "
    "SELECT (SELECT min(task) FROM results WHERE task > names.task) FROM names WHERE task IS NOT NULL) "
    "SELECT task, (SELECT max(ended_at) FROM results WHERE task = names.task) FROM names WHERE task IS NOT NULL"
)


def _latest_first(query: Select[*tuple[Any, ...]], *, of_no_task: bool) -> Select[*tuple[Any, ...]]:
    """In the whole order of `ix_results_task`, or PostgreSQL would sort the results of no task."""
    task = results.c.task
    chosen = query.where(task.is_(None) if of_no_task else task == bindparam("task"))
    return chosen.order_by(task.desc(), results.c.ended_at.desc())


_STRIPS = {each: _latest_first(_STRIP, of_no_task=each) for each in (False, True)}


def _result(row: Row[Any]) -> Result:
    return Result(**{**row._mapping, "actions": json.loads(row.actions)})


def utc_day(at: float) -> int:
    return int(at // 86400)


class Results(Records):
    def save(self, changed: Iterable[Result], late: Collection[str] = ()) -> None:
        """`late` has the ids of turns that arrived so long after they began that their events may be old repeats."""
        new = [each for each in changed if not (each.id in late and self._is_repeat(each))]
        rows = [asdict(it) | {"actions": json.dumps(it.actions), "utc_day": utc_day(it.ended_at)} for it in new]
        self._upsert(results, rows)

    def forget(self, turn: str) -> None:
        """For a turn that goes on after all."""
        self._db.execute(results.delete().where(results.c.id == turn))

    def _is_repeat(self, result: Result) -> bool:
        """Whether the turn has a result already: in its own run, or in a deleted one of which its run is a copy."""
        stored = results.c
        copied = (stored.ended_at == result.ended_at) & ~exists().where(runs.c.id == stored.run)
        same = (stored.began_at == result.began_at, stored.runtime == result.runtime, stored.id != result.id)
        return bool(self._db.scalar(select(exists().where(*same, (stored.run == result.run) | copied))))

    def of_run(self, run: str) -> list[Result]:
        """Those of its latest turns, oldest first."""
        query = _RESULTS.where(results.c.run == run).order_by(results.c.began_at.desc(), results.c.id.desc())
        return [_result(row) for row in reversed(self._db.execute(query.limit(_SHOWN)).all())]

    def of_task(self, task: str | None, *, skip: int, limit: int) -> list[Result]:
        """The latest first."""
        query = _latest_first(_RESULTS, of_no_task=task is None).offset(skip).limit(limit)
        return [_result(row) for row in self._db.execute(query, {"task": task})]

    def states_of_task(self, task: str | None, *, limit: int) -> Sequence[Row[Any]]:
        """Each state with its time, the latest first."""
        return self._db.execute(_STRIPS[task is None], {"task": task, "limit": limit}).all()

    def latest(self, *, limit: int) -> list[Result]:
        return [_result(row) for row in self._db.execute(_RESULTS.order_by(results.c.ended_at.desc()).limit(limit))]

    def tasks(self) -> dict[str, float]:
        """Each that has a result, with the time of its latest."""
        return {row[0]: row[1] for row in self._db.execute(_TASKS)}
