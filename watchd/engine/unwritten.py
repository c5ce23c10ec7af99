"""What a transaction has changed in memory, and has still to write."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Any

from watchd.config.load import SHORTEST_RETENTION_S
from watchd.engine.run_cache import RunCache
from watchd.events import Event
from watchd.privacy.redactor import Redactor
from watchd.recovery.response import Entry
from watchd.rules.window import Verdict, Window
from watchd.runs.incident import Incident
from watchd.runs.names import searchable
from watchd.runs.record import RunRecord
from watchd.runs.results import Result, is_a_turn, result_of
from watchd.store.database import Store
from watchd.store.run_rows import NEVER, Row, Wake

_ROUNDING_S = 0.002  # a timer comes out a little different each time, which is not worth a write


@dataclass
class Unwritten:
    runs: dict[str, RunRecord] = field(default_factory=dict)
    wakes: dict[str, float] = field(default_factory=dict)  # when each run is next to be judged
    events: list[Event] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    incidents: dict[str, Incident] = field(default_factory=dict)
    trail: list[tuple[str, Entry]] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)
    late: set[str] = field(default_factory=set)  # results of turns that may have been heard of before, and forgotten

    def keep_result(self, run: RunRecord, window: Window, verdict: Verdict) -> None:
        if not is_a_turn(run):
            return
        self.results[run.turn.id] = result_of(run, window, verdict)
        if run.turn.arrived_at - run.began_at > SHORTEST_RETENTION_S:
            self.late.add(run.turn.id)

    def write(
        self, store: Store, cache: RunCache, node_of: Callable[[RunRecord], str | None], now: float, hasher: Redactor
    ) -> float:
        """Returns when the first of its runs is due."""
        for run in self.runs.values():
            if (run.basis or run.closed) and run.window and run.verdict:
                self.keep_result(run, run.window, run.verdict)
        rows = {run.id: cache.row_of(run) for run in cache.some(self.runs | self.wakes)}
        wakes = {name: _wake(row, self.wakes.get(name), node_of(row.run), now) for name, row in rows.items()}
        changed = [(rows[name], wakes[name]) for name in self.runs]
        store.run_rows.save(changed, secrets.randbits(63), lambda run: searchable(run, hasher))
        store.run_rows.save_wakes([(rows[name], wake) for name, wake in wakes.items() if wake != rows[name].wake])
        store.runs.add_events(self.events, self.keys, now)
        store.runs.add_verdicts(self.verdicts)
        store.results.save(self.results.values(), self.late)
        store.incidents.save(self.incidents.values())
        store.incidents.add_trail(now, self.trail)
        return min((due for due, _ in wakes.values() if due is not None), default=inf)


def _wake(row: Row, due: float | None, node: str | None, now: float) -> Wake:
    """A look that comes too early does no harm, so a stored time is put off only once it has come."""
    if row.run.closed:
        return NEVER
    stored = row.wake.due
    if stored is not None and (due is None or now < stored < due + _ROUNDING_S or stored <= due <= now):
        return Wake(stored, node)
    return Wake(now if due is None else due, node)
