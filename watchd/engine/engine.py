"""Runs jobs in one transaction, judges the runs that they touched, and commits it all together.

The engine is synchronous and is given the time. It performs nothing: what must happen outside the database
comes back as `Effects`, and only after the commit. If the commit fails, memory is loaded again.
`watchd.cluster.postgres` extends it for several nodes.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from watchd.adapter import Adapter
from watchd.config.load import Config
from watchd.engine.effects import Effects, ProbeOrder
from watchd.engine.open_runs import Fleet
from watchd.engine.outbox import Outbox
from watchd.engine.schedules import Timetable
from watchd.events import Event
from watchd.recovery import incidents, recheck
from watchd.recovery.response import Notice, Step
from watchd.runs.clock_step import rewind
from watchd.runs.downtime import Sight
from watchd.runs.incident import Incident, Retry
from watchd.runs.probe_results import Probe, probes_due
from watchd.runs.record import Run
from watchd.store.database import Store
from watchd.tasks import schedule
from watchd.tasks.task import Task
from watchd.verdicts.judge import has_expired, judge, next_change

BLIND_AFTER_S = 2  # ticks come far more often, so a longer gap means that watchd was stopped or suspended
_ALIVE_EVERY_S = 5


class RefusedError(Exception):
    """A job that cannot be done, raised before it has changed anything."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class _Unwritten:
    runs: dict[str, Run] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    incidents: dict[str, Incident] = field(default_factory=dict)
    trail: list[tuple[str, str, dict[str, str]]] = field(default_factory=list)


class Engine:
    fleet: Fleet
    outbox: Outbox
    timetable: Timetable
    sight: Sight
    source_errors: dict[str, dict[str, str]]
    nodes: Sequence[str] = ()  # this one, and those that it stands in for

    def __init__(self, config: Config, store: Store, adapters: Mapping[str, Adapter]) -> None:
        self.config, self.store, self.adapters, self.catalog = config, store, adapters, config.catalog
        self.now = 0.0
        self.stored: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.probing: set[tuple[str, Probe]] = set()
        self.effects, self.unwritten = Effects(), _Unwritten()
        self._loaded = self._restarted = False
        self._marked: dict[str, Run] = {}
        self._wake: dict[str, float] = {}
        self._seen_at = self._alive_at = 0.0

    def transact(self, now: float, jobs: Sequence[Callable[["Engine"], Any]]) -> tuple[list[Any], Effects]:
        """Each job's result, or its `RefusedError`."""
        self.now, self.effects, self.unwritten, self._marked = now, Effects(), _Unwritten(), {}
        config = self.config
        try:
            with self.store.transaction():
                self._begin()
                results = [self._attempt(job) for job in jobs]
                self._end()
        except BaseException:
            self._loaded = False
            self.config, self.catalog = config, config.catalog  # a reload fails with its commit
            raise
        if self._restarted and now - self._seen_at > BLIND_AFTER_S:
            self.effects.lines.append(("was_blind", {"seconds": round(now - self._seen_at, 1)}))
        self._seen_at, self._restarted = now, True
        return results, self.effects

    def reconfigure(self, config: Config) -> None:
        self.flush()
        self.config, self.catalog = config, config.catalog
        self._load(self.fleet.runs.values())

    def find(self, run: str) -> Run | None:
        return self.fleet.runs.get(run) or self.unwritten.runs.get(run) or self.store.runs.get(run)

    def mark(self, run: Run, *, changed: bool = True) -> None:
        """Has the run judged before the commit."""
        if not run.closed:
            self.fleet.runs[run.id] = self._marked[run.id] = run
        if changed:
            self.unwritten.runs[run.id] = run

    def tick(self) -> None:
        for name in self._due():
            self.mark(self.fleet.runs[name], changed=False)
        for run in self.timetable.missed(self.now, self.sight_for):
            if self.find(run.id) is None:
                self.mark(run)
        for silence in [each for each in self.fleet.silences.values() if each.until <= self.now]:
            self.fleet.set_silence(silence.id, None)
            self.mark_all()
        for digest in self.outbox.due_digests(self.now):
            self.post(digest)
        if self.now - self._alive_at >= _ALIVE_EVERY_S:
            self.note_alive()

    @property
    def wake_at(self) -> float:
        """When a tick will next have a run to judge."""
        return min(self._wake.values(), default=float("inf"))

    def mark_all(self) -> None:
        for run in self.fleet.runs.values():
            self._marked[run.id] = run

    def note_alive(self) -> None:
        self._alive_at = self.now
        self.store.facts.write("sight", {"alive_at": self.now})

    def leave(self) -> None:
        self.note_alive()

    # A lone daemon sees, holds and delivers everything. A node among others answers these otherwise.

    def sight_for(self, task: Task) -> Sight:
        return self.sight

    def sight_of(self, run: Run) -> Sight:
        return self.sight

    def sees(self, run: str) -> bool:
        """Whether the run's processes are on this host."""
        return True

    def trusts(self, order: ProbeOrder) -> bool:
        """Whether a probe's result still counts."""
        return True

    def delivers_to(self, owner: str) -> bool:
        return True

    def describe(self) -> dict[str, Any]:
        """What it adds to the status."""
        return {}

    def post(self, notice: Notice) -> None:
        self.outbox.post(notice, self.now)
        self.effects.owners.add(notice.owner)

    def settle(self) -> None:
        """Judges every marked run before it responds to any, so that the brake sees them all."""
        while self._marked:
            marked, self._marked = self._marked, {}
            for run in marked.values():
                self._judge(run)
            for run in marked.values():
                self.respond(run)

    def flush(self) -> None:
        self.settle()
        unwritten, self.unwritten = self.unwritten, _Unwritten()
        self.store.runs.save(unwritten.runs.values())
        self.store.runs.add_events(unwritten.events, unwritten.keys, self.now)
        self.store.runs.add_verdicts(unwritten.verdicts)
        self.store.incidents.save(unwritten.incidents.values())
        self.store.incidents.add_trail(self.now, unwritten.trail)
        self.outbox.flush()

    def step(self, run: Run, *, collecting: bool = False) -> Step:
        return Step(run, self.catalog.task_of(run), self.fleet, self.now, self.sight_of(run), collecting)

    def respond(self, run: Run, *, collecting: bool = False) -> Step:
        step = self.step(run, collecting=collecting)
        expired = has_expired(run, step.task, self.now, self.sight_of(run))
        if expired and not (run.incident and run.incident.executing):
            incidents.close_run(step, "expired")
        else:
            incidents.respond(step)
        self.apply(step)
        return step

    def apply(self, step: Step) -> None:
        run, records = step.run, self.store.incidents
        if step.changed:
            self.unwritten.runs[run.id] = run
            self.unwritten.incidents |= step.incidents
            records.save_approvals(step.approvals.values())
            self.unwritten.trail += [
                (run.id, e.incident, {"stage": e.stage, "code": e.code, "text": e.text}) for e in step.trail
            ]
            self.effects.lines += [
                (e.stage, {"run": run.id, "incident": e.incident, "code": e.code}) for e in step.trail
            ]
        if step.started and run.incident:
            records.add_action(run.incident.id, run.task, self.now)
        for notice in step.notices:
            self.post(notice)
        self.effects.orders += [order for order in step.orders if order.verb != "reply"]
        if run.closed:
            self.fleet.drop(run.id)
            self._report_to_parent(run)
            for index in (self._wake, self._marked):
                index.pop(run.id, None)
        else:
            if step.changed:
                self.fleet.count(run)
            self._schedule(step)

    def _schedule(self, step: Step) -> None:
        run, task = step.run, step.task
        wake = min(self.now + task.interval, next_change(run, task, self.now), step.wake_at)
        for probe, due in (probes_due(run, task) | dict.fromkeys(step.probes, 0)).items():
            if due > self.now:
                wake = min(wake, due)
            elif (run.id, probe) not in self.probing:
                self.probing.add((run.id, probe))
                self.effects.probes.append(ProbeOrder.of(probe, run, task, self.now))
        self._wake[run.id] = wake

    def _due(self) -> list[str]:
        return [name for name, at in self._wake.items() if at <= self.now]

    def _source_error(self, run: Run) -> str | None:
        return self._error_for(run, self.source_errors)

    def _error_for(self, run: Run, by_source: Mapping[str, Mapping[str, str]]) -> str | None:
        """A firing that has not appeared may be in any source, unless its task names a runtime."""
        for source in by_source if run.missed and run.runtime not in self.adapters else [run.runtime]:
            errors = by_source.get(source, {})
            if error := errors.get(run.id) or errors.get(""):
                return error
        return None

    def _judge(self, run: Run) -> None:
        sight, error = self.sight_of(run), self._source_error(run) if run.followed else None
        if judge(run, self.catalog, self.now, sight, error, time.perf_counter):
            assert run.verdict
            self.unwritten.runs[run.id] = run
            self.unwritten.verdicts.append(self.store.runs.verdict_row(run, self.catalog.policy_of(run), self.now))
            facts = {"run": run.id, "state": run.verdict.state, "reasons": run.verdict.reasons}
            self.effects.lines.append(("state", facts | {"alerts": run.verdict.alerts}))
        self.fleet.count(run)
        self._report_to_parent(run)
        if self.timetable.note(run, self.now):
            self.unwritten.runs[run.id] = run
            self._follow_missed(run.task)

    def _follow_missed(self, task: str | None) -> None:
        for run in self.fleet.runs.values():
            if run.task == task and run.missed and not run.missed.followed:
                schedule.follow(run, self.now)
                self.mark(run)

    def _report_to_parent(self, run: Run) -> None:
        parent = self.fleet.runs.get(run.retry_of or "")
        action = parent and parent.incident and parent.incident.action
        if parent and action and run.verdict and run.arrived_at >= action.execution.started_at:
            # Another task's outcome says nothing about this one's.
            says_nothing = run.task != parent.task if run.verdict.state == "complete" else run.closed
            state = "ended" if says_nothing else run.verdict.state
            retry = Retry(state, run.gains > 0, run.verdict_at, run.totals.cost_usd)
            if action.retries.get(run.id) != retry:
                action.retries[run.id] = retry
                self.mark(parent)

    def _attempt(self, job: Callable[["Engine"], Any]) -> Any:
        try:
            return job(self)
        except RefusedError as error:
            return error

    def _begin(self) -> None:
        if not self._loaded:
            self._load(self.store.runs.open_runs())
            if self._restarted and self._seen_at < self.now:
                # A commit failed, so evidence was refused. This write also shows whether the trouble is over.
                self.lose_sight(self._seen_at)
        if not self._restarted:
            alive_at = self.store.facts.read("sight").get("alive_at", 0)
            self._seen_at = max([alive_at, *(run.clock for run in self.fleet.runs.values())]) or self.now
            self._adopt(each for each in self.fleet.runs.values() if each.incident and each.incident.executing)
        self._mind_the_gap()

    def _end(self) -> None:
        self.flush()

    def _load(self, runs: Iterable[Run]) -> None:
        self.fleet = Fleet(self.config, self.store, self.adapters, runs)
        self.outbox = Outbox(self.store.notices, self.config.settings.owners)
        self.timetable = Timetable(self.catalog, self.store.facts, self.now)
        self.store.runs.keep_policies(self.catalog.policies.values())
        self._read_sight()
        self.source_errors = self.store.facts.read("source_errors")
        for source in self.source_errors.keys() - self.config.sources.keys():  # no look would ever clear its error
            del self.source_errors[source]
            self.store.facts.write("source_errors", {source: None})
        self.probing.clear()
        self._wake = dict.fromkeys(self.fleet.runs, 0)
        self._loaded = True

    def _adopt(self, runs: Iterable[Run]) -> None:
        for run in list(runs):
            assert run.incident
            recheck.after_restart(step := self.step(run), run.incident)
            self.apply(step)

    def _read_sight(self) -> None:
        self.sight = Sight([(start, end) for start, end in self.store.facts.read("sight").get("blind", [])])

    def _mind_the_gap(self) -> None:
        if self.now < self._seen_at:
            self._follow_the_clock_back()
        elif self.now - self._seen_at > (BLIND_AFTER_S if self._restarted else 0):
            self.lose_sight(self._seen_at)

    def _follow_the_clock_back(self) -> None:
        """The step hides the time that passed since the last commit. A little too much does no harm."""
        seconds = self._seen_at - self.now + BLIND_AFTER_S
        self.effects.lines.append(("clock_stepped_back", {"seconds": round(self._seen_at - self.now, 3)}))
        for run in self.fleet.runs.values():
            rewind(run, seconds)
            self.unwritten.runs[run.id] = run
        self.store.notices.rewind(seconds, self.now)
        blind = [(start - seconds, end - seconds) for start, end in self.sight.blind]
        self._load(self.fleet.runs.values())
        self.sight = Sight(blind)
        self.lose_sight(self.now - BLIND_AFTER_S)

    def lose_sight(self, since: float) -> None:
        self.sight.lost(since, self.now)
        self.store.facts.write("sight", {"blind": self.sight.blind})
        self.note_alive()
