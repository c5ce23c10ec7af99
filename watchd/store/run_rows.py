"""The rows of runs as the engine uses them: locked, read and written, and found when they are due."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from watchd.runs.record import RunRecord
from watchd.store.closed_runs import words_of
from watchd.store.encoding import decode, encode
from watchd.store.open_runs import COLUMNS, OpenRun
from watchd.store.records import Records

_READ = (
    f"SELECT data, version, rewound, due, runs.node, {COLUMNS} FROM runs LEFT JOIN open_runs USING (id) WHERE runs.id"
)
_LOCK = """
    WITH held AS (SELECT id, version, due, node FROM runs WHERE id = ANY(?::text[]) FOR UPDATE SKIP LOCKED)
    SELECT id, held.version, held.due, held.node FROM runs LEFT JOIN held USING (id) WHERE id = ANY(?::text[])
"""
_WAIT = "SELECT 1 FROM runs WHERE id = ANY(?::text[]) ORDER BY id FOR UPDATE"
_UNLISTED = ("data", "version", "rewound", "updated_at")  # no index has these, so they are cheap to change
_LISTED = ("task", "state", "closed", "closed_at", "started_at", "words", "due", "node", "slot")
_INSERT = f"INSERT INTO runs ({', '.join(_LISTED + _UNLISTED)}, id) VALUES ({'?, ' * len(_LISTED + _UNLISTED)}?)"
_UPDATE = f"UPDATE runs SET {' = ?, '.join(_LISTED + _UNLISTED)} = ? WHERE id = ?"
_UPDATE_RECORD = f"UPDATE runs SET {' = ?, '.join(_UNLISTED)} = ? WHERE id = ?"


class Wake(NamedTuple):
    due: float | None  # None once it has closed
    node: str | None


NEVER = Wake(None, None)


class Share(NamedTuple):
    """The runs that one node holds: those that need it, and its part of those that need no node that is up."""

    node: str
    up: Sequence[str]
    part: int
    parts: int  # one for each node that is up and not late


@dataclass(slots=True)
class Row:
    """A run, and what the database has beside it."""

    run: RunRecord
    version: int | None = None  # None until it is stored
    rewound: float = 0
    wake: Wake = NEVER
    listed: tuple[object, ...] = ()  # the run's own values in `_LISTED`, as stored
    open: OpenRun | None = None
    turns: str = ""  # what the table of turns has of it


def slot_of(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


def _listed(run: RunRecord) -> tuple[object, ...]:
    state = run.verdict.state if run.verdict else "starting"
    return run.task, state, run.closed, run.timers.clock if run.closed else None, run.identity.started_at


class RunRows(Records):
    def read(self, names: Sequence[str]) -> Iterator[Row]:
        for data, version, rewound, due, node, *about in self._ask_for(_READ, names):
            run, it = decode(data), OpenRun(*about) if about[0] else None
            yield Row(run, version, rewound, Wake(due, node), _listed(run), it, it.turns if it else "")

    def versions(self, names: Sequence[str], *, locking: bool) -> dict[str, tuple[int | None, Wake]]:
        """Of those that are stored. When `locking`, one that another node has locked has no version."""
        if locking:
            rows = iter(self._ask(_LOCK, list(names), list(names)))
        else:
            rows = self._ask_for("SELECT id, version, due, node FROM runs WHERE id", names)
        return {name: (version, Wake(due, node)) for name, version, due, node in rows}

    def wait_for(self, names: Sequence[str]) -> None:
        """Locks them, in the server's queue. If that takes more than a moment, the transaction fails."""
        self._ask(_WAIT, list(names))

    def claim_due(self, now: float, limit: int, share: Share | None) -> list[str]:
        """Locks those that have been due longest."""
        if share is None:
            found = self._ask("SELECT id FROM runs WHERE due <= ? ORDER BY due LIMIT ?", now, limit)
        else:
            own = "node = ? OR ((node IS NULL OR node <> ALL(?::text[])) AND slot % ? = ?)"
            query = f"SELECT id FROM runs WHERE due <= ? AND ({own}) ORDER BY due LIMIT ? FOR UPDATE SKIP LOCKED"
            found = self._ask(query, now, share.node, list(share.up), share.parts, share.part, limit)
        return [name for (name,) in found]

    def first_due(self) -> float | None:
        due: float | None = self._ask("SELECT min(due) FROM runs WHERE due IS NOT NULL")[0][0]
        return due

    def save(self, changed: Sequence[tuple[Row, Wake]], version: int, searchable: Callable[[RunRecord], str]) -> None:
        """A run that another node has just added fails the transaction. `searchable` is asked of closed runs."""
        by_statement: dict[str, list[tuple[object, ...]]] = {_INSERT: [], _UPDATE: [], _UPDATE_RECORD: []}
        for row, wake in changed:
            run, listed = row.run, _listed(row.run)
            values = encode(run), version, row.rewound, run.liveness.contact_at, run.id
            if (listed, wake) == (row.listed, row.wake) and not run.closed:
                by_statement[_UPDATE_RECORD].append(values)
            else:
                has_alert = bool(run.verdict and run.verdict.alerts)
                words = words_of(searchable(run), has_alert=has_alert) if run.closed else None
                whole = (*listed, words, *wake, slot_of(run.id), *values)
                by_statement[_INSERT if row.version is None else _UPDATE].append(whole)
            row.version, row.listed, row.wake = version, listed, wake
        by_statement[_INSERT].sort(key=lambda values: str(values[-1]))  # or two nodes could each wait for the other
        for statement, rows in by_statement.items():
            self._for_each(statement, rows)

    def save_wakes(self, changed: Sequence[tuple[Row, Wake]]) -> None:
        self._for_each("UPDATE runs SET due = ?, node = ? WHERE id = ?", [(*wake, row.run.id) for row, wake in changed])
        for row, wake in changed:
            row.wake = wake
