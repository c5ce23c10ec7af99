"""Who changed what, and when."""

import json
from typing import Any

from sqlalchemy import exists, func, select

from watchd.store.records import Records
from watchd.store.schema import operator_log
from watchd.units import timestamp

_LOG = operator_log.c


class OperatorLog(Records):
    def add(self, now: float, by: str, text: str, *, subject: str, run: str | None, task: str | None) -> None:
        """Changes that can undo each other have the same `subject`."""
        self.lock("operator log")  # so that the numbers have the order of the commits
        data = json.dumps({"by": by, "text": text})
        self._insert(operator_log, [{"at": now, "subject": subject, "run": run, "task": task, "data": data}])

    def position(self) -> int:
        return self._db.scalar(select(func.max(_LOG.seq))) or 0

    def has_changed(self, subject: str, since: int) -> bool:
        return bool(self._db.scalar(select(exists().where(_LOG.seq > since, _LOG.subject == subject))))

    def latest(self, *, run: str, task: str, before: int | None, limit: int) -> list[dict[str, Any]]:
        query = select(operator_log).order_by(_LOG.seq.desc()).limit(limit)
        query = query.where(*(column == name for column, name in ((_LOG.run, run), (_LOG.task, task)) if name))
        rows = self._db.execute(query if before is None else query.where(_LOG.seq < before))
        return [{"seq": it.seq, "at": timestamp(it.at), "run": it.run, **json.loads(it.data)} for it in rows]
