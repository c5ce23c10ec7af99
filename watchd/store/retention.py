"""Compresses old events, and deletes what has outlived `retention` or `keep_results`, a little at a time.

Nothing that a decision can still need is deleted: an open run, its latest verdict, an open incident with its
trail and action, a pending approval, or a notice that is still to be sent.
"""

import zlib
from typing import Any

from sqlalchemy import ColumnElement, Row, Table, exists, select

from watchd.store import schema
from watchd.store.records import Records
from watchd.store.schema import actions, approvals, deliveries, events, incidents, notices, packs, runs, trail, verdicts

PACK_AFTER_S = 3600
ROWS = 500  # in one transaction, which evidence has to wait for
PACKED = 512 * 1024  # characters of events in one transaction. A row holds all that a commit brought for its run
_PAGE = 25
_WEIGHTS = {packs: 10, runs: 2, verdicts: 2}  # of a row, in the tables whose rows are large


class Retention(Records):
    def sweep(self, now: float, retention: float, keep_results: float) -> bool:
        """Whether there is more to do."""
        if self._pack(now - PACK_AFTER_S):
            return True
        room = ROWS
        for table, *conditions in _expired(now - retention, now - keep_results):
            weight = _WEIGHTS.get(table, 1)
            room -= weight * self._delete(table, -(-room // weight), *conditions)
            if room <= 0:
                return True
        return False

    def _pack(self, before: float) -> bool:
        """A run's newer rows go along with its old ones, so it is packed once an hour and the packs are large."""
        oldest = select(events.c.run).where(events.c.at < before).order_by(events.c.at).limit(ROWS // 20)
        names, room, text_room = dict.fromkeys(self._db.scalars(oldest)), ROWS, PACKED
        for run in names:
            query = select(events).where(events.c.run == run).order_by(events.c.seq)
            rows: list[Row[Any]] = []
            while text_room > 0 and len(rows) < room:  # a few at a time, as their sizes are not known
                after, wanted = events.c.seq > (rows[-1].seq if rows else -1), min(_PAGE, room - len(rows))
                rows += (page := self._db.execute(query.where(after).limit(wanted)).all())
                text_room -= sum(len(row.data) for row in page)
                if len(page) < wanted:
                    break
            if rows:
                data = zlib.compress("\n".join(row.data for row in rows).encode())
                self._insert(packs, [{"run": run, "at": rows[-1].at, "data": data}])
                self._db.execute(events.delete().where(events.c.seq.in_([row.seq for row in rows])))
            if not (room := room - len(rows)) or text_room <= 0:
                break
        return bool(names)

    def _delete(self, table: Table, most: int, *conditions: ColumnElement[bool]) -> int:
        key = next(iter(table.primary_key))
        some = select(key).where(*conditions).limit(most).correlate(None)
        # The conditions again, for a row that another node has changed since it was chosen.
        return self._db.execute(table.delete().where(key.in_(some), *conditions)).rowcount


def _expired(before: float, results_before: float) -> list[tuple[Table, *tuple[ColumnElement[bool], ...]]]:
    """In an order in which each deletion frees the next."""
    later = verdicts.alias()
    superseded = exists().where(later.c.run == verdicts.c.run, later.c.seq > verdicts.c.seq)
    recent = exists().where(trail.c.run == incidents.c.run, trail.c.incident == incidents.c.id, trail.c.at >= before)
    old_notice = exists().where(notices.c.id == deliveries.c.notice, notices.c.at < before)
    return [
        (schema.seen, schema.seen.c.at < before),
        (schema.operator_log, schema.operator_log.c.at < before),
        (packs, packs.c.at < before),
        (runs, runs.c.closed_at < before),
        (schema.turns, schema.turns.c.ended_at < before),
        (schema.completions, schema.completions.c.began_at < before),
        (schema.results, schema.results.c.ended_at < results_before),
        (verdicts, verdicts.c.at < before, superseded | ~exists().where(runs.c.id == verdicts.c.run)),
        (incidents, incidents.c.at < before, incidents.c.closed, ~recent),
        (trail, trail.c.at < before, ~exists().where(incidents.c.id == trail.c.incident)),
        (actions, actions.c.at < before, ~exists().where(incidents.c.id == actions.c.incident)),
        (approvals, approvals.c.at < before, approvals.c.status != "pending"),
        (deliveries, deliveries.c.due.is_(None), old_notice),
        (notices, notices.c.at < before, notices.c.status != "held", notices.c.id.not_in(select(deliveries.c.notice))),
    ]
