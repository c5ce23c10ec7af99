"""What each task has spent in the last 24 hours, to the minute."""

from collections.abc import Mapping

from sqlalchemy import bindparam, func, select, text

from watchd.store.records import Records
from watchd.store.schema import spending

_DAY = 1440  # minutes
_ADD = text(
    "INSERT INTO spending VALUES (:task, :minute, :usd) "
    "ON CONFLICT (task, minute) DO UPDATE SET usd = spending.usd + excluded.usd"
)
_SUM = select(func.sum(spending.c.usd)).where(
    spending.c.task == bindparam("task"), spending.c.minute > bindparam("after")
)


def minute_of(at: float) -> int:
    return int(at // 60)


class Spending(Records):
    _swept = 0  # the minute

    def add(self, dollars: Mapping[tuple[str, int], float], now: float) -> None:
        """By task and minute."""
        if not dollars:
            return
        rows = [{"task": task, "minute": minute, "usd": usd} for (task, minute), usd in dollars.items()]
        self._db.execute(_ADD, rows)
        if abs(minute_of(now) - self._swept) >= 60:
            self._swept = minute_of(now)
            self._db.execute(spending.delete().where(spending.c.minute <= self._swept - _DAY))

    def of_the_day(self, task: str | None, now: float) -> float:
        usd: float = self._db.scalar(_SUM, {"task": task or "", "after": minute_of(now) - _DAY}) or 0
        return round(usd, 6)

    def by_task(self, now: float) -> dict[str, float]:
        """Each task's last 24 hours, in one query."""
        query = select(spending.c.task, func.sum(spending.c.usd)).where(spending.c.minute > minute_of(now) - _DAY)
        return {task: round(usd, 6) for task, usd in self._db.execute(query.group_by(spending.c.task))}
