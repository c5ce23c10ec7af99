"""Notices, and their deliveries that are still to make."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, bindparam, func, select

from watchd.recovery.response import Notice
from watchd.store.records import Records
from watchd.store.schema import deliveries, notices

_POSTED = select(notices.c.type).where(
    notices.c.owner == bindparam("owner"), notices.c.status == "posted", notices.c.at > bindparam("since")
)


@dataclass(frozen=True, slots=True)
class Delivery:
    seq: int
    due: float
    tries: int
    notice: Notice


def _notice(row: Row[Any]) -> Notice:
    return Notice(row.type, row.owner, json.loads(row.data), row.id, row.at)


def _row(notice: Notice, status: str) -> dict[str, Any]:
    row = {"id": notice.id, "owner": notice.owner, "type": notice.type, "at": notice.at}
    return row | {"status": status, "data": json.dumps(notice.data)}


class Notices(Records):
    def add(self, notice: Notice, *, channels: int) -> None:
        self._insert(notices, [_row(notice, "posted")])
        waiting = {"notice": notice.id, "owner": notice.owner, "due": notice.at, "tries": 0}
        self._insert(deliveries, [waiting | {"channel": index} for index in range(channels)])

    def hold(self, held: Sequence[Notice]) -> None:
        self._insert(notices, [_row(notice, "held") for notice in held])

    def posted_since(self, owner: str, since: float, but: Sequence[str]) -> int:
        kinds = self._db.scalars(_POSTED, {"owner": owner, "since": since})
        return sum(kind not in but for kind in kinds)

    def held_spans(self) -> list[tuple[str, float, float]]:
        """For each owner with notices held: when the first and the last came."""
        query = select(notices.c.owner, func.min(notices.c.at), func.max(notices.c.at))
        rows = self._db.execute(query.where(notices.c.status == "held").group_by(notices.c.owner))
        return [(owner, first, last) for owner, first, last in rows]

    def take_held(self, owner: str) -> list[Notice]:
        held = (notices.c.owner == owner, notices.c.status == "held")
        found = [_notice(row) for row in self._db.execute(select(notices).where(*held).order_by(notices.c.at))]
        self._db.execute(notices.update().where(*held).values(status="digested"))
        return found

    def next_delivery(self, owner: str, channel: int) -> Delivery | None:
        query = (
            select(notices, deliveries.c.seq, deliveries.c.due, deliveries.c.tries)
            .join(notices, notices.c.id == deliveries.c.notice)
            .where(deliveries.c.owner == owner, deliveries.c.channel == channel, deliveries.c.due.is_not(None))
            .order_by(deliveries.c.due, deliveries.c.seq)
        )
        row = self._db.execute(query.limit(1)).first()
        return None if row is None else Delivery(row.seq, row.due, row.tries, _notice(row))

    def delivered(self, delivery: Delivery) -> None:
        self._db.execute(deliveries.delete().where(deliveries.c.seq == delivery.seq))

    def failed(self, delivery: Delivery, error: str, due: float | None) -> None:
        changes = {"tries": delivery.tries + 1, "error": error, "due": due}
        self._db.execute(deliveries.update().where(deliveries.c.seq == delivery.seq).values(changes))

    def rewind(self, seconds: float, now: float) -> None:
        """The clock has stepped back, and nothing should wait for it to catch up."""
        for column in (deliveries.c.due, notices.c.at):
            self._db.execute(column.table.update().where(column > now).values({column: column - seconds}))

    def give_up_on_missing_channels(self, channels: dict[str, int]) -> None:
        waiting = deliveries.c.due.is_not(None)
        for (owner,) in self._db.execute(select(deliveries.c.owner).where(waiting).distinct()).all():
            gone = (waiting, deliveries.c.owner == owner, deliveries.c.channel >= channels.get(owner, 0))
            self._db.execute(deliveries.update().where(*gone).values(due=None, error="the channel was removed"))

    def undelivered(self, since: float) -> list[dict[str, Any]]:
        """For each channel that fails: how many notices wait, how many were given up, and why."""
        query = (
            select(deliveries.c.owner, deliveries.c.channel, func.count(deliveries.c.due), func.count())
            .add_columns(func.max(deliveries.c.error))
            .join(notices, notices.c.id == deliveries.c.notice)
            .where(deliveries.c.error.is_not(None), notices.c.at > since)
            .group_by(deliveries.c.owner, deliveries.c.channel)
        )
        return [
            {"owner": owner, "channel": channel, "retrying": retrying, "given_up": total - retrying, "error": error}
            for owner, channel, retrying, total, error in self._db.execute(query)
        ]
