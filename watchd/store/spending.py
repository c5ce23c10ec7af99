"""What each task has spent in the last 24 hours, to the minute."""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, func, select

from watchd.store.records import Records
from watchd.store.schema import spending

_DAY = 1440  # minutes
_ADD = (
    "INSERT INTO spending VALUES (?, ?, ?, ?) "
    "ON CONFLICT (task, minute, node) DO UPDATE SET usd = spending.usd + excluded.usd"
)
_SUM = select(func.sum(spending.c.usd)).where(
    spending.c.task == bindparam("task"), spending.c.minute > bindparam("after")
)


def minute_of(at: float) -> int:
    return int(at // 60)


class Spending(Records):
    def __init__(self, connection: Connection, node: str | None = None) -> None:
        super().__init__(connection)
        self._node = node or ""

    def add(self, dollars: Mapping[tuple[str, int], float]) -> None:
        """By task and minute."""
        self._for_each(_ADD, [(task, minute, self._node, usd) for (task, minute), usd in dollars.items()])

    def forget_old(self, now: float) -> None:
        self._db.execute(spending.delete().where(spending.c.minute <= minute_of(now) - _DAY))

    def of_the_day(self, task: str | None, now: float) -> float:
        usd: float = self._db.scalar(_SUM, {"task": task or "", "after": minute_of(now) - _DAY}) or 0
        return round(usd, 6)

    def by_task(self, now: float) -> dict[str, float]:
        """Each task's last 24 hours, in one query."""
        query = select(spending.c.task, func.sum(spending.c.usd)).where(spending.c.minute > minute_of(now) - _DAY)
        return {task: round(usd, 6) for task, usd in self._db.execute(query.group_by(spending.c.task))}
