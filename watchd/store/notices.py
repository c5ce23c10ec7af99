"""Notices, and their deliveries that are still to make."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, bindparam, case, exists, func, select

from watchd.recovery.response import Notice
from watchd.store.records import Records
from watchd.store.schema import deliveries, notices

_POSTED = select(notices.c.type).where(
    notices.c.owner == bindparam("owner"), notices.c.status == "posted", notices.c.at > bindparam("since")
)
_WAITING = (
    select(notices, *(deliveries.c[name] for name in ("seq", "channel", "due", "tries", "reached")))
    .join(notices, notices.c.id == deliveries.c.notice)
    .where(deliveries.c.owner == bindparam("owner"), deliveries.c.channel == bindparam("channel"))
    .where(deliveries.c.due.is_not(None))
)
_FIRST_DUE = _WAITING.order_by(deliveries.c.due, deliveries.c.seq).limit(1)
_ROWS = 500  # in one statement


@dataclass(frozen=True, slots=True)
class Delivery:
    """One notice on its way to one channel."""

    seq: int
    channel: int
    due: float
    tries: int
    reached: str | None
    notice: Notice


def _notice(row: Row[Any]) -> Notice:
    return Notice(row.type, row.owner, json.loads(row.data), row.id, row.at, number=row.number, audience=row.audience)


def _row(notice: Notice, status: str) -> dict[str, Any]:
    row = {name: getattr(notice, name) for name in ("id", "owner", "type", "at", "incident", "number", "audience")}
    return row | {"status": status, "data": json.dumps(notice.data)}


def _in_parts(some: Sequence[Delivery]) -> list[ColumnElement[bool]]:
    return [deliveries.c.seq.in_([each.seq for each in some[at : at + _ROWS]]) for at in range(0, len(some), _ROWS)]


def _followers(some: Sequence[Delivery]) -> list[ColumnElement[bool]]:
    """The deliveries that must go after these."""
    same_channel = deliveries.c.owner == some[0].notice.owner, deliveries.c.channel == some[0].channel
    later = deliveries.c.due.is_not(None), deliveries.c.seq > some[-1].seq
    return [*same_channel, *later, _of_the_same_incidents(some[-_ROWS:])]


def _of_the_same_incidents(some: Sequence[Delivery]) -> ColumnElement[bool]:
    """A digest is of every incident that it holds a notice of."""
    own, other, names = notices.alias(), notices.alias(), [each.notice.id for each in some]
    incidents = select(own.c.incident).where(own.c.id.in_(names) | own.c.digest.in_(names))
    carriers = select(func.coalesce(other.c.digest, other.c.id)).where(other.c.incident.in_(incidents))
    return deliveries.c.notice.in_(carriers)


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

    def has_held(self, owner: str, incident: str | None = None) -> bool:
        held = exists().where(notices.c.owner == owner, notices.c.status == "held")
        return bool(self._db.scalar(select(held.where(notices.c.incident == incident) if incident else held)))

    def held_spans(self) -> list[tuple[str, float, float, int]]:
        """For each owner with notices held: when the first and the last came, and how many there are."""
        query = select(notices.c.owner, func.min(notices.c.at), func.max(notices.c.at), func.count())
        rows = self._db.execute(query.where(notices.c.status == "held").group_by(notices.c.owner))
        return [(owner, first, last, count) for owner, first, last, count in rows]

    def take_held(self, owner: str, digest: str) -> list[Notice]:
        held = (notices.c.owner == owner, notices.c.status == "held")
        self._db.execute(notices.update().where(*held).values(status="digested", digest=digest))
        return self.in_digest(digest)

    def in_digest(self, digest: str) -> list[Notice]:
        query = select(notices).where(notices.c.digest == digest).order_by(notices.c.at, notices.c.number)
        return list(map(_notice, self._db.execute(query)))

    def has_later(self, notice: Notice, but: Sequence[str]) -> bool:
        """Of the same incident, for the same owner."""
        same = notices.c.incident == notice.incident, notices.c.owner == notice.owner
        later = notices.c.number > notice.number, notices.c.type.not_in(but)
        return bool(self._db.scalar(select(exists().where(*same, *later))))

    def first_due(self, owner: str, channel: int) -> Delivery | None:
        return next(iter(self._read(_FIRST_DUE, owner, channel)), None)

    def first_before(self, delivery: Delivery) -> Delivery | None:
        """The first of those that must go before it, as they tell of the same incident."""
        if delivery.notice.number == 1:
            return None
        earlier = deliveries.c.seq < delivery.seq, _of_the_same_incidents([delivery])
        query = _WAITING.where(*earlier).order_by(deliveries.c.seq).limit(1)
        return next(iter(self._read(query, delivery.notice.owner, delivery.channel)), None)

    def posted_before(self, owner: str, channel: int, moment: float) -> list[Delivery]:
        return self._read(_WAITING.where(notices.c.at < moment).order_by(deliveries.c.seq), owner, channel)

    def _read(self, query: Select[Any], owner: str, channel: int) -> list[Delivery]:
        rows = self._db.execute(query, {"owner": owner, "channel": channel})
        return [Delivery(row.seq, row.channel, row.due, row.tries, row.reached, _notice(row)) for row in rows]

    def remove(self, done: Sequence[Delivery]) -> None:
        for which in _in_parts(done):
            self._db.execute(deliveries.delete().where(which))

    def failed(self, tried: Sequence[Delivery], error: str, due: float | None, reached: str | None) -> None:
        """With no `due`, watchd has given up."""
        changes = {"tries": deliveries.c.tries + 1, "error": error, "due": due, "reached": reached}
        for which in _in_parts(tried):
            self._db.execute(deliveries.update().where(which).values(changes))

    def has_followers(self, some: Sequence[Delivery]) -> bool:
        return bool(self._db.scalar(select(exists().where(*_followers(some)))))

    def put_off_followers(self, some: Sequence[Delivery], error: str, due: float) -> None:
        self._db.execute(deliveries.update().where(*_followers(some)).values(due=due, error=error))

    def rewind(self, seconds: float, now: float) -> None:
        """The clock has stepped back, and nothing should wait for it to catch up."""
        for column in (deliveries.c.due, notices.c.at):
            self._db.execute(column.table.update().where(column > now).values({column: column - seconds}))

    def move_deliveries(self, owner: str, positions: dict[int, int]) -> None:
        if positions:
            moved = case(positions, value=deliveries.c.channel, else_=deliveries.c.channel)
            self._db.execute(deliveries.update().where(deliveries.c.owner == owner).values(channel=moved))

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
