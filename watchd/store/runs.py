"""Runs, their events, and the history of their verdicts."""

import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain
from typing import Any

from pydantic_core import to_json
from sqlalchemy import select

from watchd.events import Event
from watchd.rules.policy import Policy
from watchd.runs.record import RunRecord
from watchd.store.encoding import decode, decode_events, encode_events
from watchd.store.key_values import KeyValues
from watchd.store.listing import Filters
from watchd.store.records import Records
from watchd.store.schema import events, packs, runs, verdicts
from watchd.verdicts.trace import SCHEMA, trace_of

_KEYS_PER_QUERY = 5000
_HISTORY = 1000


class Runs(Records):
    upgrades: Sequence[Callable[[str], str]] = ()  # for a reader of a database that no daemon has upgraded yet

    def kept(self, names: Sequence[str]) -> set[str]:
        """Those of a few ids whose runs have not been deleted."""
        return set(self._db.scalars(select(runs.c.id).where(runs.c.id.in_(names))))

    def page(self, filters: Filters, *, states: Sequence[str], closed: bool, after: str, limit: int) -> list[str]:
        """By id, as a run's times can change between two pages."""
        query = select(runs.c.id).where(runs.c.closed == closed, runs.c.id > after).order_by(runs.c.id).limit(limit)
        if states:
            query = query.where(runs.c.state.in_(states))
        return list(self._db.scalars(query.where(*filters.on(runs.c.task, runs.c.started_at))))

    def beginning_with(self, prefix: str, *, limit: int) -> list[str]:
        """The ids of some open or closed runs, in no order."""
        if self._db.dialect.name == "sqlite":  # its LIKE ignores case, and so uses no index
            matches = runs.c.id.between(prefix, prefix + chr(sys.maxunicode))
        else:  # a range would follow the locale, which may ignore punctuation
            matches = runs.c.id.like(re.sub(r"[\\%_]", r"\\\g<0>", prefix) + "%")
        return list(self._db.scalars(select(runs.c.id).where(matches).limit(limit)))

    def known(self, keys: Sequence[str]) -> dict[str, str]:
        """Those of the keys that an earlier event had, each with its run."""
        chunks = (tuple(keys[start : start + _KEYS_PER_QUERY]) for start in range(0, len(keys), _KEYS_PER_QUERY))
        query = "SELECT key, run FROM seen WHERE key IN ({})"
        found = (self._db.exec_driver_sql(query.format(self._marks(len(chunk))), chunk).all() for chunk in chunks)
        return {key: run for rows in found for key, run in rows}

    def add_events(self, new: Sequence[Event], keys: dict[str, str], now: float) -> None:
        by_run: dict[str, list[Event]] = {}
        for event in new:
            by_run.setdefault(event.run, []).append(event)
        rows = [(run, now, encode_events(now, own)) for run, own in by_run.items()]
        self._append("events (run, at, data)", rows)
        self._append("seen (key, run, at)", [(key, run, now) for key, run in keys.items()])

    # These run for every event, and SQLAlchemy's handling of their parameters would cost as much as the database.
    def _append(self, columns: str, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            self._db.exec_driver_sql(f"INSERT INTO {columns} VALUES ({self._marks(len(rows[0]))})", rows)

    def _marks(self, count: int) -> str:
        return ",".join(["?" if self._db.dialect.paramstyle == "qmark" else "%s"] * count)

    def events_of(self, run: str) -> Iterator[tuple[float, Event]]:
        """Each with its arrival."""
        packed, loose = (
            self._db.scalars(select(table.c.data).where(table.c.run == run).order_by(table.c.seq)).all()
            for table in (packs, events)
        )
        for line in chain((line for pack in packed for line in zlib.decompress(pack).splitlines()), loose):
            at, own = decode_events(line)
            yield from ((at, event) for event in own)

    def updated_since(self, since: float) -> Iterator[RunRecord]:
        query = select(runs.c.data).where(runs.c.updated_at >= since).order_by(runs.c.updated_at)
        for data in self._db.scalars(query):
            yield decode(reduce(lambda text, upgrade: upgrade(text), self.upgrades, data))

    def verdict_row(self, run: RunRecord, policy: Policy, now: float) -> dict[str, Any]:
        return {"run": run.id, "at": now, "data": to_json(trace_of(run, policy, now)).decode()}

    def add_verdicts(self, rows: Sequence[dict[str, Any]]) -> None:
        self._insert(verdicts, rows)

    def history(self, run: str) -> list[dict[str, Any]]:
        """The traces of the run's latest verdicts, oldest first."""
        query = select(verdicts.c.data).where(verdicts.c.run == run).order_by(verdicts.c.seq.desc()).limit(_HISTORY)
        return [json.loads(data) for data in reversed(self._db.scalars(query).all())]

    def keep_policies(self, policies: Iterable[Policy]) -> None:
        """Once each, so that a trace can be replayed after its policy was edited."""
        key_values = KeyValues(self._db)
        new = [policy for policy in policies if not key_values.has("policies", policy.label)]
        key_values.write("policies", {policy.label: policy.model_dump() for policy in new})

    def export(self, run: str) -> dict[str, Any]:
        """The run's traces, with the policies that they name."""
        traces, kept = self.history(run), KeyValues(self._db).read("policies")
        return {"schema": SCHEMA, "traces": traces, "policies": {it["policy"]: kept[it["policy"]] for it in traces}}
