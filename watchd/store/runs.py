"""Runs, their events, and the history of their verdicts."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from watchd.core.events import Event
from watchd.core.run import Run
from watchd.core.view import history_entry
from watchd.store.records import Records
from watchd.store.schema import events, runs, seen, verdicts

_RUN, _EVENT = TypeAdapter(Run), TypeAdapter(Event)
_KNOWN = select(seen.c.key, seen.c.run).where(seen.c.key.in_(bindparam("keys", expanding=True)))
_ONE = select(runs.c.data).where(runs.c.id == bindparam("id"))
_KEYS_PER_QUERY = 5000
_HISTORY = 1000


class Runs(Records):
    def get(self, run: str) -> Run | None:
        data = self._db.scalar(_ONE, {"id": run})
        return None if data is None else _RUN.validate_json(data)

    def open_runs(self) -> list[Run]:
        return [_RUN.validate_json(data) for data in self._db.scalars(select(runs.c.data).where(~runs.c.closed))]

    def page(self, *, states: Sequence[str], task: str | None, closed: bool, after: str, limit: int) -> list[str]:
        query = select(runs.c.id).where(runs.c.closed == closed, runs.c.id > after).order_by(runs.c.id).limit(limit)
        if states:
            query = query.where(runs.c.state.in_(states))
        if task:
            query = query.where(runs.c.task == task)
        return list(self._db.scalars(query))

    def save(self, changed: Iterable[Run]) -> None:
        rows = [
            {
                "id": run.id,
                "task": run.task,
                "state": run.verdict.state if run.verdict else "starting",
                "closed": run.closed,
                "updated_at": run.contact_at,
                "data": _RUN.dump_json(run).decode(),
            }
            for run in changed
        ]
        self._upsert(runs, rows)

    def known(self, keys: Sequence[str]) -> dict[str, str]:
        """Those of the keys that an earlier event had, each with its run."""
        chunks = (keys[start : start + _KEYS_PER_QUERY] for start in range(0, len(keys), _KEYS_PER_QUERY))
        return {key: run for chunk in chunks for key, run in self._db.execute(_KNOWN, {"keys": chunk})}

    def add_events(self, new: Sequence[Event], keys: dict[str, str], now: float) -> None:
        rows = [
            {"run": event.run, "at": now, "data": _EVENT.dump_json(event, exclude_defaults=True).decode()}
            for event in new
        ]
        self._insert(events, rows)
        self._insert(seen, [{"key": key, "run": run} for key, run in keys.items()])

    def verdict_row(self, run: Run, now: float) -> dict[str, Any]:
        """The verdict as it stands, with the window and the versions that it came from."""
        parts = _RUN.dump_python(run, mode="json", include={"window": True, "verdict": {"versions"}})
        data = history_entry(run, now) | {"window": parts["window"], "versions": parts["verdict"]["versions"]}
        return {"run": run.id, "at": now, "data": json.dumps(data)}

    def add_verdicts(self, rows: Sequence[dict[str, Any]]) -> None:
        self._insert(verdicts, rows)

    def history(self, run: str) -> list[dict[str, Any]]:
        query = select(verdicts.c.data).where(verdicts.c.run == run).order_by(verdicts.c.seq.desc()).limit(_HISTORY)
        return [json.loads(data) for data in reversed(self._db.scalars(query).all())]
