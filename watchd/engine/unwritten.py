"""What a transaction has changed in memory, and has still to write."""

from dataclasses import dataclass, field
from typing import Any

from watchd.config.load import SHORTEST_RETENTION_S
from watchd.events import Event
from watchd.privacy.redactor import Redactor
from watchd.recovery.response import Entry
from watchd.rules.window import Verdict, Window
from watchd.runs.incident import Incident
from watchd.runs.names import searchable
from watchd.runs.record import RunRecord
from watchd.runs.results import Result, is_a_turn, result_of
from watchd.store.database import Store


@dataclass
class Unwritten:
    runs: dict[str, RunRecord] = field(default_factory=dict)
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

    def write(self, store: Store, now: float, hasher: Redactor) -> None:
        for run in self.runs.values():
            if (run.basis or run.closed) and run.window and run.verdict:
                self.keep_result(run, run.window, run.verdict)
        store.runs.save(self.runs.values(), lambda run: searchable(run, hasher))
        store.runs.add_events(self.events, self.keys, now)
        store.runs.add_verdicts(self.verdicts)
        store.results.save(self.results.values(), self.late)
        store.incidents.save(self.incidents.values())
        store.incidents.add_trail(now, self.trail)
