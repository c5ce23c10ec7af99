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
from watchd.engine.open_runs import OpenRuns
from watchd.engine.outbox import Outbox
from watchd.engine.schedules import Schedules
from watchd.events import Event
from watchd.orders import Probe
from watchd.recovery import incidents, recheck
from watchd.recovery.response import Notice, Response
from watchd.runs import lifecycle, liveness, timers
from watchd.runs.clock_step import rewound
from watchd.runs.downtime import Downtime
from watchd.runs.incident import Incident, Retry
from watchd.runs.probe_results import probes_due
from watchd.runs.record import RunRecord, Stop
from watchd.store.database import Store
from watchd.verdicts.judge import has_expired, judge, next_change

LONGEST_GAP_S = 2  # ticks come far more often, so a longer gap means that watchd was stopped or suspended
_ALIVE_EVERY_S = 5


class RefusedError(Exception):
    """A job that cannot be done, raised before it has changed anything."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class _Unwritten:
    runs: dict[str, RunRecord] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    incidents: dict[str, Incident] = field(default_factory=dict)
    trail: list[tuple[str, str, dict[str, str]]] = field(default_factory=list)


class Engine:
    open: OpenRuns
    outbox: Outbox
    schedules: Schedules
    downtime: Downtime
    source_errors: dict[str, dict[str, str]]
    nodes: Sequence[str] = ()  # this one, and those that it stands in for

    def __init__(self, config: Config, store: Store, adapters: Mapping[str, Adapter]) -> None:
        self.config, self.store, self.adapters, self.catalog = config, store, adapters, config.catalog
        self.now = 0.0
        self.stored: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.probing: set[tuple[str, Probe]] = set()
        self.effects, self.unwritten = Effects(), _Unwritten()
        self._loaded = self._has_committed = False
        self._marked: dict[str, RunRecord] = {}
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
        if self._has_committed and now - self._seen_at > LONGEST_GAP_S:
            self.effects.lines.append(("was_blind", {"seconds": round(now - self._seen_at, 1)}))
        self._seen_at, self._has_committed = now, True
        return results, self.effects

    def reconfigure(self, config: Config) -> None:
        self.flush()
        self.config, self.catalog = config, config.catalog
        self._load(self.open.runs.values())

    def find(self, run: str) -> RunRecord | None:
        return self.open.runs.get(run) or self.unwritten.runs.get(run) or self.store.runs.get(run)

    def mark(self, run: RunRecord, *, changed: bool = True) -> None:
        """Has the run judged before the commit."""
        if not run.closed:
            self.open.runs[run.id] = self._marked[run.id] = run
        if changed:
            self.unwritten.runs[run.id] = run

    def tick(self) -> None:
        for name in self._due():
            self.mark(self.open.runs[name], changed=False)
        for run in self.schedules.missed(self.now, self.downtime_at):
            if self.find(run.id) is None:
                self.mark(run)
        for silence in [each for each in self.open.silences.values() if each.until <= self.now]:
            self.open.set_silence(silence.id, None)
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
        for run in self.open.runs.values():
            self._marked[run.id] = run

    def note_alive(self) -> None:
        self._alive_at = self.now
        self.store.key_values.write("sight", {"alive_at": self.now})

    def leave(self) -> None:
        self.note_alive()

    # A lone daemon sees, holds and delivers everything. A node among others answers these otherwise.

    def downtime_at(self, node: str | None) -> Downtime:
        return self.downtime

    def downtime_of(self, run: RunRecord) -> Downtime:
        return self.downtime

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

    def judge_marked(self) -> None:
        """Judges every marked run before it responds to any, so that the brake sees them all."""
        while self._marked:
            marked, self._marked = self._marked, {}
            for run in marked.values():
                self._judge(run)
            for run in marked.values():
                self.respond(run)

    def flush(self) -> None:
        self.judge_marked()
        unwritten, self.unwritten = self.unwritten, _Unwritten()
        self.store.runs.save(unwritten.runs.values())
        self.store.runs.add_events(unwritten.events, unwritten.keys, self.now)
        self.store.runs.add_verdicts(unwritten.verdicts)
        self.store.incidents.save(unwritten.incidents.values())
        self.store.incidents.add_trail(self.now, unwritten.trail)
        self.outbox.flush()

    def response(self, run: RunRecord, *, collecting: bool = False) -> Response:
        return Response(run, self.catalog.task_of(run), self.open, self.now, self.downtime_of(run), collecting)

    def respond(self, run: RunRecord, *, collecting: bool = False) -> Response:
        response = self.response(run, collecting=collecting)
        expired = has_expired(run, response.task, self.now, self.downtime_of(run))
        if expired and not (run.incident and run.incident.executing):
            incidents.close_run(response, "expired")
        else:
            incidents.respond(response)
        self.apply(response)
        return response

    def apply(self, response: Response) -> None:
        run, records = response.run, self.store.incidents
        if response.changed:
            self.unwritten.runs[run.id] = run
            self.unwritten.incidents |= response.incidents
            records.save_approvals(response.approvals.values())
            self.unwritten.trail += [
                (run.id, e.incident, {"stage": e.stage, "code": e.code, "text": e.text}) for e in response.trail
            ]
            self.effects.lines += [
                (e.stage, {"run": run.id, "incident": e.incident, "code": e.code}) for e in response.trail
            ]
        if response.started and run.incident:
            records.add_action(run.incident.id, run.task, self.now)
        for notice in response.notices:
            self.post(notice)
        self.effects.orders += [order for order in response.orders if order.verb != "reply"]
        if run.closed:
            self.open.drop(run.id)
            self._report_to_parent(run)
            for index in (self._wake, self._marked):
                index.pop(run.id, None)
        else:
            if response.changed:
                self.open.count(run)
            self._schedule(response)

    def _schedule(self, response: Response) -> None:
        run, task = response.run, response.task
        wake = min(self.now + task.interval, next_change(run, task, response.downtime), response.wake_at)
        for probe, due in (probes_due(run, task) | dict.fromkeys(response.probes, 0)).items():
            if due > self.now:
                wake = min(wake, due)
            elif (run.id, probe) not in self.probing:
                self.probing.add((run.id, probe))
                self.effects.probes.append(ProbeOrder.of(probe, run, task, self.now))
        self._wake[run.id] = wake

    def _due(self) -> list[str]:
        return [name for name, at in self._wake.items() if at <= self.now]

    def _source_error(self, run: RunRecord) -> str | None:
        return self._error_for(run, self.source_errors)

    def _error_for(self, run: RunRecord, by_source: Mapping[str, Mapping[str, str]]) -> str | None:
        """A firing that has not appeared may be in any source, unless its task names a runtime."""
        for source in (
            by_source if run.identity.missed and run.identity.runtime not in self.adapters else [run.identity.runtime]
        ):
            errors = by_source.get(source, {})
            if error := errors.get(run.id) or errors.get(""):
                return error
        return None

    def _is_gone(self, run: RunRecord) -> bool:
        return False

    def _judge(self, run: RunRecord) -> None:
        downtime, error = self.downtime_of(run), self._source_error(run) if run.identity.followed else None
        timers.advance(run, self.catalog.task_of(run), self.now, downtime)
        liveness.take_outage(run, error, node_gone=self._is_gone(run))
        if run.take_verdict(*judge(run, self.catalog, downtime, time.perf_counter)):
            assert run.verdict
            self.unwritten.runs[run.id] = run
            self.unwritten.verdicts.append(self.store.runs.verdict_row(run, self.catalog.policy_of(run), self.now))
            facts = {"run": run.id, "state": run.verdict.state, "reasons": run.verdict.reasons}
            self.effects.lines.append(("state", facts | {"alerts": run.verdict.alerts}))
        self.open.count(run)
        self._report_to_parent(run)
        if self.schedules.note(run, self.now):
            self.unwritten.runs[run.id] = run
            self._follow_missed(run.task)

    def _follow_missed(self, task: str | None) -> None:
        for run in self.open.runs.values():
            if run.task == task and run.identity.missed and not run.stopped:
                lifecycle.stop(run, Stop(self.now, "cancelled", "the task's next run began"), self.now)
                self.mark(run)

    def _report_to_parent(self, run: RunRecord) -> None:
        parent = self.open.runs.get(run.identity.retry_of or "")
        action = parent and parent.incident and parent.incident.action
        if parent and action and run.verdict and run.liveness.arrived_at >= action.execution.started_at:
            # Another task's outcome says nothing about this one's.
            says_nothing = run.task != parent.task if run.verdict.state == "complete" else run.closed
            state = "ended" if says_nothing else run.verdict.state
            retry = Retry(state, run.progress.gains > 0, run.verdict_at, run.cost.totals.cost_usd)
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
            if self._has_committed and self._seen_at < self.now:
                # A commit failed, so evidence was refused. This write also shows whether the trouble is over.
                self.record_downtime(self._seen_at)
        if not self._has_committed:
            alive_at = self.store.key_values.read("sight").get("alive_at", 0)
            self._seen_at = max([alive_at, *(run.timers.clock for run in self.open.runs.values())]) or self.now
            self._adopt(each for each in self.open.runs.values() if each.incident and each.incident.executing)
        self._detect_clock_gap()

    def _end(self) -> None:
        self.flush()

    def _load(self, runs: Iterable[RunRecord]) -> None:
        self.open = OpenRuns(self.config, self.store, self.adapters, runs)
        self.outbox = Outbox(self.store.notices, self.config.settings.owners)
        self.schedules = Schedules(self.catalog, self.store.key_values, self.now)
        self.store.runs.keep_policies(self.catalog.policies.values())
        self._read_downtime()
        self.source_errors = self.store.key_values.read("source_errors")
        for source in self.source_errors.keys() - self.config.sources.keys():  # no look would ever clear its error
            del self.source_errors[source]
            self.store.key_values.write("source_errors", {source: None})
        self.probing.clear()
        self._wake = dict.fromkeys(self.open.runs, 0)
        self._loaded = True

    def _adopt(self, runs: Iterable[RunRecord]) -> None:
        for run in list(runs):
            assert run.incident
            recheck.after_restart(response := self.response(run), run.incident)
            self.apply(response)

    def _read_downtime(self) -> None:
        self.downtime = Downtime([(start, end) for start, end in self.store.key_values.read("sight").get("blind", [])])

    def _detect_clock_gap(self) -> None:
        if self.now < self._seen_at:
            self._follow_the_clock_back()
        elif self.now - self._seen_at > (LONGEST_GAP_S if self._has_committed else 0):
            self.record_downtime(self._seen_at)

    def _follow_the_clock_back(self) -> None:
        """The step hides the time that passed since the last commit. A little too much does no harm."""
        seconds = self._seen_at - self.now + LONGEST_GAP_S
        self.effects.lines.append(("clock_stepped_back", {"seconds": round(self._seen_at - self.now, 3)}))
        self.unwritten.runs |= {name: rewound(run, seconds) for name, run in self.open.runs.items()}
        self.store.notices.rewind(seconds, self.now)
        periods = [(start - seconds, end - seconds) for start, end in self.downtime.periods]
        self._load([self.unwritten.runs[name] for name in self.open.runs])
        self.downtime = Downtime(periods)
        self.record_downtime(self.now - LONGEST_GAP_S)

    def record_downtime(self, since: float) -> None:
        self.downtime.add(since, self.now)
        self.store.key_values.write("sight", {"blind": self.downtime.periods})
        self.note_alive()
