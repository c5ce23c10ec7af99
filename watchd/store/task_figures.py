"""What the database knows of each task, for its metrics. No query reads more than a day's results."""

from typing import Any

from sqlalchemy import func, select

from watchd.reports.period import Period
from watchd.store.records import Records
from watchd.store.reports import Reports
from watchd.store.schema import IS_COMPLETE, results
from watchd.store.spending import Spending


class TaskFigures(Records):
    def of_the_day(self, now: float) -> dict[str | None, dict[str, Any]]:
        """A report's figures for the last 24 hours, by task."""
        return {row.pop("task"): row for row in Reports(self._db).report(Period(now - 86400, now))["tasks"]}

    def spent(self, task: str | None, now: float) -> float:
        return Spending(self._db).of_the_day(task, now)

    def last_complete(self, task: str | None) -> float | None:
        latest: float | None = self._db.scalar(
            select(func.max(results.c.ended_at)).where(results.c.task == task, IS_COMPLETE)
        )
        return latest
