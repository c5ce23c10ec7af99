"""Judges recorded events on their own timestamps. No probe or action runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from watchd.events import Event, Sender
from watchd.offline.findings import Findings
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
from watchd.views import history_entry, run_view

_NOT_CHECKED = "a replay runs no outcome check"
_UNDER_WAY = {
    "starting": "Its recording stops before an end.",
    "working": "Its recording stops before an end.",
    "waiting": "Its recording stops during a wait for {awaited}.",
}


@dataclass
class _Replayed:
    run: RunRecord
    history: list[dict[str, Any]] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)


class _Seen:
    """The names of all events so far, in eight bytes each. A set takes ten times that, and most of a scan's memory."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, name: str) -> bool:
        """Whether it was there already."""
        number = hash(name)
        bucket, digest = self._buckets[number % 4096], number.to_bytes(8, signed=True)
        if not (known := digest in bucket):
            bucket += digest
        return known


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
        self._downtime = downtime or Downtime()
        self._runs: dict[str, _Replayed] = {}
        self._seen = _Seen()

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, event: Event, sender: Sender, default_time: float, *, arrived: bool = False) -> None:
        """An event with no date arrives with the run's previous one, or at `default_time` if it is the first.

        With `arrived`, the event is known to have arrived at `default_time`, whatever its date.
        """
        at = default_time if arrived else event.at
        replayed = self._runs.get(event.run)
        known = [self._seen.add(name) for name in event.identities()]
        if any(known):
            copied = event.origin and known[-1] and not (event.id and known[0])
            if replayed and copied:
                cost.note_copy(replayed.run)
            return
        if replayed is None:
            now = default_time if at is None else at
            replayed = self._runs[event.run] = _Replayed(lifecycle.run_for(event, sender, now))
        now = max(replayed.run.timers.clock, at or 0)
        self._pass_time(replayed, now)
        before = self._spending and event.kind in ("usage", "cost") and amount_of(replayed.run.cost.totals)
        fold(replayed.run, event, sender, now, self._catalog, self._downtime)
        if self._spending and before:
            self._spending.note(event, at or now, before, replayed.run.cost.totals)
        replayed.findings.note_event(replayed.run)
        if self._may_alert(replayed.run):  # the next event may end the alert in the same instant
            self._judge(replayed, now)

    def views(self, until: float = 0) -> Iterator[dict[str, Any]]:
        """Each run as of its last event, or as of `until` if that is later."""
        for replayed in self._runs.values():
            self._pass_time(replayed, until)
            self._judge(replayed, max(until, replayed.run.timers.clock))
            yield self._view(replayed)

    def finish(self, today: float) -> Iterator[tuple[RunRecord, dict[str, Any], Findings]]:
        """Each run as of its last event, with its view. One that has long been silent is no longer under way."""
        for replayed in self._runs.values():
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

    def _may_alert(self, run: RunRecord) -> bool:
        return bool(run.progress.loop.rule) or run.cost.idle_usd > self._catalog.task_of(run).max_idle_cost_usd

    def _pass_time(self, replayed: _Replayed, until: float) -> None:
        run = replayed.run
        now = run.timers.clock
        while now < until:
            self._judge(replayed, now)
            task = self._catalog.task_of(run)
            if has_expired(run, task, now, self._downtime):
                return
            then, now = now, next_change(run, task, self._downtime)
            replayed.findings.note_time(run, min(now, until) - then)

    def _judge(self, replayed: _Replayed, now: float) -> None:
        run, task = replayed.run, self._catalog.task_of(replayed.run)
        timers.advance(run, task, now, self._downtime)
        if outcome.has_outcome_to_check(run, task) and not outcome.current_check(run, task):
            outcome.take(
                run, task, Check(now + task.settle, run.turn.stops, task.outcome_version, "error", _NOT_CHECKED)
            )
        if run.take_verdict(*judge(run, self._catalog, self._downtime)):
            replayed.history.append(history_entry(run, now))
        replayed.findings.note_verdict(run)


def _without_probes(task: Task) -> Task:
    return task.but(progress=None, reachable=None)
