"""Judges recorded events on their own timestamps. No probe or action runs."""

import copy
import pickle
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from watchd.events import Event, Sender
from watchd.offline.findings import Findings
from watchd.offline.first_results import FirstResults
from watchd.offline.seen import Seen
from watchd.offline.spending import Spending, amount_of
from watchd.orders import Check
from watchd.privacy.redactor import Redactor
from watchd.runs import cost, lifecycle, outcome, timers
from watchd.runs.downtime import Downtime
from watchd.runs.fold import fold
from watchd.runs.identity import Catalog
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task
from watchd.verdicts.judge import has_expired, judge, next_change
from watchd.verdicts.ordinary import is_ordinary, still_holds, verdict_holds
from watchd.views import history_entry, run_view

_NOT_CHECKED = "a replay runs no outcome check"
_UNDER_WAY = {
    "starting": "Its recording stops before an end.",
    "working": "Its recording stops before an end.",
    "waiting": "Its recording stops during a wait for {awaited}.",
}


@dataclass(slots=True)
class _Replayed:
    run: RunRecord
    history: list[dict[str, Any]] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    first_results: FirstResults = field(default_factory=FirstResults)
    due: float = 0  # the next look that its last judgement asked for, if all events since have been ordinary
    held_under: Task | None = None  # its task, while its verdict is known to hold until then


@dataclass(frozen=True)
class Exported:
    """All that a replay has found, for the process that its own was forked from. Any other would hash differently."""

    runs: dict[str, bytes]
    seen: "array[int]"
    spending: Spending | None


class Replay:
    def __init__(
        self,
        catalog: Catalog,
        downtime: Downtime | None = None,
        *,
        hasher: Redactor | None = None,
        spending: Spending | None = None,
    ) -> None:
        """`hasher` knows the secrets that a folder's name must not give away. `spending` is told of each cost."""
        self._hasher, self._spending = hasher or Redactor(b""), spending
        tasks = {name: _without_probes(task) for name, task in catalog.tasks.items()}
        self._catalog = replace(catalog, tasks=tasks, defaults=_without_probes(catalog.defaults))
        self._least_idle_usd = min(task.max_idle_cost_usd for task in self._catalog.all_tasks)
        self._downtime = downtime or Downtime()
        self._runs: dict[str, _Replayed | bytes] = {}  # bytes for one that is packed
        self._seen = Seen()

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, event: Event, sender: Sender, default_time: float, *, arrived: bool = False) -> None:
        """An event with no date arrives with the run's previous one, or at `default_time` if it is the first.

        With `arrived`, the event is known to have arrived at `default_time`, whatever its date.
        """
        at = default_time if arrived else event.at
        replayed = self._runs.get(event.run)
        repeated = event.id and self._seen.add(hash((event.run, event.id)))
        copied = event.origin and self._seen.add(hash(event.origin))
        if isinstance(replayed, bytes):
            replayed = self._runs[event.run] = _unpacked(replayed)
        if repeated or copied:
            if replayed and not repeated:
                cost.note_copy(replayed.run)
            return
        if replayed is None:
            now = default_time if at is None else at
            replayed = self._runs[event.run] = _Replayed(lifecycle.run_for(event, sender, now))
        run = replayed.run
        now = run.timers.clock
        if at and at > now:
            if at > replayed.due or not (replayed.held_under or self._begins_to_hold(replayed)):
                self._pass_time(replayed, at)
            now = at
        if not is_ordinary(run, event):
            replayed.due = 0
        if event.kind == "tool":
            replayed.first_results.take(event, run, self._hasher)
        before = self._spending and event.kind in ("usage", "cost") and amount_of(run.cost.totals)
        fold(run, event, sender, now, self._catalog, self._downtime)
        if self._spending and before:
            self._spending.note(event, at or now, before, run.cost.totals)
        if replayed.held_under and not still_holds(run, replayed.held_under, event):
            replayed.held_under = None
        replayed.findings.note_event(run)
        # The next event may end an alert in the same instant.
        if run.progress.loop.rule or (run.cost.idle_usd > self._least_idle_usd and self._has_overspent(run)):
            self._judge(replayed, now)

    def pack(self, runs: Iterable[str]) -> None:
        """Shrinks runs that will probably get no more events to a tenth of their size."""
        for name in runs:
            if name in self._runs:
                self._runs[name] = self._packed(self._runs[name])

    def empty_copy(self) -> "Replay":
        other = copy.copy(self)
        other._runs, other._seen, other._spending = {}, Seen(), self._spending and Spending()
        return other

    def export(self) -> Exported:
        runs = {name: self._packed(each) for name, each in self._runs.items()}
        return Exported(runs, self._seen.numbers(), self._spending)

    def merge(self, other: Exported) -> bool:
        """The same as adding the other's events. If the two share a run or an event, it does nothing, and says so."""
        if any(name in self._runs for name in other.runs) or not self._seen.merge(other.seen):
            return False
        self._runs |= other.runs
        if self._spending and other.spending:
            self._spending.merge(other.spending)
        return True

    def _packed(self, replayed: _Replayed | bytes) -> bytes:
        if isinstance(replayed, bytes):
            return replayed
        replayed.held_under = None
        replayed.first_results.hash_all(replayed.run, self._hasher)
        return zlib.compress(pickle.dumps(replayed), 1)

    def views(self, until: float = 0) -> Iterator[dict[str, Any]]:
        """Each run as of its last event, or as of `until` if that is later."""
        for replayed in map(_unpacked, self._runs.values()):
            self._pass_time(replayed, until)
            self._judge(replayed, max(until, replayed.run.timers.clock))
            yield self._view(replayed)

    def finish(self, today: float) -> Iterator[tuple[RunRecord, dict[str, Any], Findings]]:
        """Each run as of its last event, with its view. One that has long been silent is no longer under way."""
        for replayed in map(_unpacked, self._runs.values()):
            run = replayed.run
            self._judge(replayed, now := run.timers.clock)
            assert run.verdict and run.window
            if (summary := _UNDER_WAY.get(run.verdict.state)) and today - now > self._catalog.task_of(run).window:
                verdict = replace(run.verdict, state="uncertain", reasons=["recording_stops"], summary=summary)
                run.take_verdict(replace(run.window, confidence="low"), verdict)
                replayed.history.append(history_entry(run, now))
            yield run, self._view(replayed), replayed.findings

    def _view(self, replayed: _Replayed) -> dict[str, Any]:
        return run_view(replayed.run, self._hasher) | {"history": replayed.history}

    def _begins_to_hold(self, replayed: _Replayed) -> bool:
        run = replayed.run
        holds = verdict_holds(run, self._catalog, run.timers.clock, replayed.due)
        replayed.held_under = self._catalog.task_of(run) if holds else None
        return holds

    def _has_overspent(self, run: RunRecord) -> bool:
        return run.cost.idle_usd > self._catalog.task_of(run).max_idle_cost_usd

    def _pass_time(self, replayed: _Replayed, until: float) -> None:
        run = replayed.run
        now = run.timers.clock
        while now < until:
            self._judge(replayed, now)
            task = self._catalog.task_of(run)
            if has_expired(run, task, now, self._downtime):
                return
            then, now = now, next_change(run, task, self._downtime)
            replayed.due, replayed.held_under = now, None
            replayed.findings.note_time(run, min(now, until) - then)

    def _judge(self, replayed: _Replayed, now: float) -> None:
        run, task = replayed.run, self._catalog.task_of(replayed.run)
        replayed.due = 0
        timers.advance(run, task, now, self._downtime)
        if outcome.has_outcome_to_check(run, task) and not outcome.current_check(run, task):
            outcome.take(
                run, task, Check(now + task.settle, run.turn.stops, task.outcome_version, "error", _NOT_CHECKED)
            )
        if run.take_verdict(*judge(run, self._catalog, self._downtime)):
            replayed.history.append(history_entry(run, now))
        replayed.findings.note_verdict(run)


def _unpacked(replayed: _Replayed | bytes) -> _Replayed:
    return pickle.loads(zlib.decompress(replayed)) if isinstance(replayed, bytes) else replayed


def _without_probes(task: Task) -> Task:
    return task.but(progress=None, reachable=None)
