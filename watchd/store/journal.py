"""A worker's own file: what it has yet to send, what it has reported of each run, and the actions that it has begun."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from watchd.errors import StoreError
from watchd.store.sqlite import FULL, fault_of

_FORMAT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE facts (scope TEXT, name TEXT, data TEXT NOT NULL, PRIMARY KEY (scope, name));
CREATE TABLE queue (number INTEGER PRIMARY KEY AUTOINCREMENT, at REAL, kind TEXT, about TEXT, data BLOB);
CREATE TABLE reported (run TEXT, name TEXT, value TEXT, at REAL, PRIMARY KEY (run, name, value));
CREATE TABLE actions (
    incident TEXT, verb TEXT, run TEXT, deadline REAL, pid INTEGER, born REAL, ended INTEGER,
    PRIMARY KEY (incident, verb)
);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_KEPT_S = 90 * 86400
_VALUES_KEPT = 200  # of each name, for each run


@dataclass(frozen=True)
class Begun:
    incident: str
    run: str
    deadline: float
    pid: int | None
    born: float | None


class Journal:
    """Every method but `close` needs a `transaction`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._as_store_error():
            self._db = sqlite3.connect(path, check_same_thread=False)
            if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
                raise StoreError(f"{path} was written by a newer watchd: upgrade watchd to open it")
            self._db.execute("PRAGMA journal_mode=WAL")
            self._db.execute("PRAGMA synchronous=FULL")  # the record of an action must survive a power cut
            if not version:
                self._db.executescript(_TABLES)
        with self.transaction():
            if not self.read("key"):
                self.write("key", {"hash": secrets.token_hex(32)})
            self.key = bytes.fromhex(self.read("key")["hash"])
        self.close = self._db.close

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if fault_of(error) == FULL:
                raise StoreError(f"{self._path} {FULL}", FULL) from None
            raise StoreError(f"{self._path}: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._as_store_error(), self._db:
            yield

    def read(self, scope: str) -> dict[str, Any]:
        rows = self._db.execute("SELECT name, data FROM facts WHERE scope = ?", [scope])
        return {json.loads(name): json.loads(data) for name, data in rows}

    def write(self, scope: str, values: Mapping[str, Any]) -> None:
        """None deletes a value."""
        for name, value in values.items():
            if value is None:
                self._db.execute("DELETE FROM facts WHERE scope = ? AND name = ?", [scope, json.dumps(name)])
            else:
                self._db.execute("REPLACE INTO facts VALUES (?, ?, ?)", [scope, json.dumps(name), json.dumps(value)])

    # The queue

    def enqueue(self, kind: str, data: bytes, about: object, now: float) -> None:
        row = now, kind, about and json.dumps(about), data
        self._db.execute("INSERT INTO queue (at, kind, about, data) VALUES (?, ?, ?, ?)", row)

    def queued(self, limit: int) -> Iterator[tuple[int, str, bytes]]:
        return self._db.execute("SELECT number, kind, data FROM queue ORDER BY number LIMIT ?", [limit])

    def dequeue(self, through: int) -> int:
        """Returns how many bytes that frees."""
        freed = self._db.execute("SELECT total(length(data)) FROM queue WHERE number <= ?", [through]).fetchone()[0]
        self._db.execute("DELETE FROM queue WHERE number <= ?", [through])
        return int(freed)

    def queued_bytes(self) -> int:
        return int(self._db.execute("SELECT total(length(data)) FROM queue").fetchone()[0])

    def oldest_queued_at(self) -> float | None:
        row = self._db.execute("SELECT at FROM queue ORDER BY number LIMIT 1").fetchone()
        return float(row[0]) if row else None

    def queued_about(self) -> list[Any]:
        return [json.loads(about) for (about,) in self._db.execute("SELECT about FROM queue WHERE about IS NOT NULL")]

    # What has been reported

    def note_reported(self, facts: Iterable[tuple[str, str, str]], now: float) -> None:
        """Each is a run, a name and a value."""
        self._db.executemany("REPLACE INTO reported VALUES (?, ?, ?, ?)", [(*fact, now) for fact in facts])

    def reported(self, run: str) -> dict[str, list[str]]:
        """The values of each name, oldest first."""
        found: dict[str, list[str]] = {}
        for name, value in self._db.execute("SELECT name, value FROM reported WHERE run = ? ORDER BY rowid", [run]):
            found.setdefault(name, []).append(value)
        return found

    # Actions

    def begin_action(self, incident: str, verb: str, run: str, deadline: float, *, ended: bool = False) -> bool:
        """False if it was begun before."""
        row = incident, verb, run, deadline, ended
        return self._db.execute("INSERT OR IGNORE INTO actions VALUES (?, ?, ?, ?, NULL, NULL, ?)", row).rowcount == 1

    def note_process(self, incident: str, pid: int, born: float | None) -> None:
        self._db.execute("UPDATE actions SET pid = ?, born = ? WHERE incident = ? AND NOT ended", [pid, born, incident])

    def end_action(self, incident: str) -> None:
        self._db.execute("UPDATE actions SET ended = 1 WHERE incident = ?", [incident])

    def unended_actions(self) -> list[Begun]:
        rows = self._db.execute("SELECT incident, run, deadline, pid, born FROM actions WHERE NOT ended")
        return [Begun(*row) for row in rows]

    def sweep(self, now: float) -> None:
        old = "SELECT run FROM reported GROUP BY run HAVING max(at) < ?"
        self._db.execute(f"DELETE FROM reported WHERE run IN ({old})", [now - _KEPT_S])
        ranked = "SELECT rowid AS id, rank() OVER (PARTITION BY run, name ORDER BY rowid DESC) AS place FROM reported"
        self._db.execute(
            f"DELETE FROM reported WHERE rowid IN (SELECT id FROM ({ranked}) WHERE place > ?)", [_VALUES_KEPT]
        )
        self._db.execute("DELETE FROM actions WHERE ended AND deadline < ?", [now - _KEPT_S])
