"""Searches the closed runs. It reads only `ix_runs_search`, and of that a bounded stretch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, case, func, select

from watchd.store.records import Records
from watchd.store.schema import runs

STRETCH = 50_000  # runs
_LONGEST = 1200  # bytes, as PostgreSQL limits an entry of an index
_HAS_ALERT = runs.c.words.startswith("!")
ALERT = "alert"


def words_of(searchable: str, *, has_alert: bool) -> str:
    return f"{'!' * has_alert} {searchable}".encode(errors="replace")[:_LONGEST].decode(errors="ignore")


@dataclass(frozen=True)
class Found:
    runs: list[str]  # the ids of those that were asked for, the latest to close first
    counts: dict[str, int]  # by state, and of those with an `ALERT`
    older_than: float | None  # where the next stretch begins, if there is one


class ClosedRuns(Records):
    def search(
        self, *, tasks: Sequence[str | None], words: Sequence[str], state: str, before: float, skip: int, limit: int
    ) -> Found:
        """`tasks` has one task or none. The counts are of every state, whichever is asked for."""
        at = runs.c.closed_at
        edge = self._db.scalar(select(at).where(at < before).order_by(at.desc()).offset(STRETCH - 1).limit(1))
        more = edge is not None and self._db.scalar(select(at).where(at < edge).limit(1)) is not None
        # An expression, so that the planner takes no other index, which would have it read the rows.
        where: list[ColumnElement[bool]] = [func.coalesce(runs.c.task, "") == (task or "") for task in tasks]
        where += [at < before, at >= (edge or 0), *(runs.c.words.contains(word, autoescape=True) for word in words)]
        tally = select(runs.c.state, func.count(), func.sum(case((_HAS_ALERT, 1), else_=0))).where(*where)
        rows = self._db.execute(tally.group_by(runs.c.state)).all()
        counts = {name: count for name, count, _ in rows} | {ALERT: sum(alerts for _, _, alerts in rows)}
        names: list[str] = []
        if skip < (counts.get(state, 0) if state else sum(count for _, count, _ in rows)):
            where += [_HAS_ALERT if state == ALERT else runs.c.state == state] if state else []
            order = (at.desc(), runs.c.task.desc(), runs.c.state.desc(), runs.c.words.desc())
            names = list(self._db.scalars(select(runs.c.id).where(*where).order_by(*order).offset(skip).limit(limit)))
        return Found(names, counts, edge if more else None)
