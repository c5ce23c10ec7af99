"""Runs jobs in one transaction, judges the runs that they touched, responds, and commits it all together.

The engine is synchronous and is given the time. It performs nothing: what must happen outside the database
comes back as `Effects`, and only after the commit. If the commit fails, memory is loaded again.
"""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, TypeVar

from watchd.adapter import Adapter
from watchd.config.load import Config
from watchd.engine import absences, backlogs, directories, endpoints, services
from watchd.engine.open_runs import OpenRuns
from watchd.engine.outbox import Outbox
from watchd.engine.schedules import Schedules
from watchd.engine.unwritten import Unwritten
from watchd.engine.workers import WorkerRecord, Workers
from watchd.engine.world import EngineWorld
from watchd.errors import RefusedError, UnavailableError
from watchd.orders import DIRECTORIES, ActionOrder, Probe, ProbeOrder
from watchd.recovery import looks, notices, recheck
from watchd.recovery.response import Notice, Response
from watchd.runs import lifecycle, liveness, outcome, probe_results, results, timers
from watchd.runs.downtime import LONGEST_GAP_S, Downtime
from watchd.runs.incident import Incident
from watchd.runs.record import RunRecord, Stop
from watchd.store.database import Store
from watchd.verdicts.judge import judge
from watchd.verdicts.ordinary import verdict_holds

T = TypeVar("T")
# Only a run's holder probes it and responds to its verdict. A stand-in keeps it while the node that it needs is away.
Role = Literal["holder", "stand_in", None]


class Cluster(Protocol):
    """The daemons that share the engine's database. `watchd.cluster` has one for SQLite and one for PostgreSQL."""

    nodes: Sequence[str]  # this one, and those that it stands in for
    joined_at: float  # a probe from before then does not count
    runs_per_tick: int | None

    def begin(self, engine: "Engine") -> None:
        """Takes the right to write, and has the engine `load` what it lacks."""

    def catch_up(self, engine: "Engine") -> None: ...
    def after_load(self, engine: "Engine") -> None: ...
    def end(self, engine: "Engine") -> None: ...
    def after_commit(self, engine: "Engine") -> None: ...
    def leave(self, engine: "Engine") -> None: ...
    def place(self, engine: "Engine", run: RunRecord) -> None: ...
    def role(self, engine: "Engine", run: RunRecord) -> Role: ...
    def respond(self, engine: "Engine", response: Response) -> None: ...
    def downtime_at(self, engine: "Engine", node: str | None) -> Downtime: ...
    def is_gone(self, node: str | None) -> bool: ...
    def source_errors(self, engine: "Engine", run: RunRecord) -> list[dict[str, dict[str, str]]]: ...
    def delivers_to(self, owner: str) -> bool: ...
    def describe(self) -> dict[str, Any]: ...


@dataclass
class Effects:
    orders: list[ActionOrder | ProbeOrder] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    owners: set[str] = field(default_factory=set)  # who may have notices to deliver
    lines: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # for the log
    saved: set[str] = field(default_factory=set)  # runs
    workers: set[str] = field(default_factory=set)  # the keys of those that should poll again now


class Engine:
    def __init__(self, config: Config, store: Store, adapters: Mapping[str, Adapter], cluster: Cluster) -> None:
        self.config, self.catalog = config, config.catalog
        self.store, self.adapters, self.cluster = store, adapters, cluster
        self.now, self.committed_at, self.loaded = 0.0, 0.0, False
        self.workers = Workers(store.key_values)
        self.stored: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.effects, self.unwritten = Effects(), Unwritten()
        self._marked: dict[str, RunRecord] = {}
        self._with_news: set[str] = set()  # those that were marked for more than ordinary events
        self.probing: set[tuple[str, Probe]] = set()  # a worker has these in hand, whatever the engine loads again

    def transact(self, now: float, jobs: Sequence[Callable[["Engine"], Any]]) -> tuple[list[Any], Effects]:
        """Each job's result, or its `RefusedError`."""
        self.now, self.effects, self.unwritten, self._marked = now, Effects(), Unwritten(), {}
        config = self.config
        try:
            with self.store.transaction():
                self.cluster.begin(self)
                answers = [self._attempt(job) for job in jobs]
                self.flush()
                self.cluster.end(self)
        except BaseException:
            self.loaded, self.config, self.catalog = False, config, config.catalog  # a reload fails with its commit
            self.workers.forget_orders()
            self.probing -= {(it.run, it.probe) for it in self.effects.orders if isinstance(it, ProbeOrder)}
            raise
        if self.committed_at and now - self.committed_at > LONGEST_GAP_S:
            self.effects.lines.append(("was_blind", {"seconds": round(now - self.committed_at, 1)}))
        self.committed_at = now
        self.cluster.after_commit(self)
        return answers, self.effects

    def read(self, query: Callable[["Engine"], T]) -> T:
        """As of the latest commit. A query changes nothing, so an error in it harms nothing else."""
        if not self.loaded:
            raise UnavailableError("watchd cannot commit: its log says why")
        with self.store.transaction(writing=False):
            self.loaded = False  # unless catching up succeeds
            self.cluster.catch_up(self)
            self.loaded = True
            return query(self)

    def _attempt(self, job: Callable[["Engine"], Any]) -> Any:
        try:
            return job(self)
        except RefusedError as error:
            return error

    def load(self, runs: Iterable[RunRecord]) -> None:
        self.open, key_values = OpenRuns(), self.store.key_values
        self.catalog = replace(self.config.catalog, of_workers={})
        self.workers.load(self.config, self.catalog, self.open, self.now)
        self.world = EngineWorld(self.config, self.catalog, self.store, self.adapters, self.open, self.workers)
        for run in sorted(runs, key=lambda each: each.began_at):
            self.take_stored(run)
        self.open.wake = dict.fromkeys(self.open.runs, 0)
        endpoints.follow_edits(self.store, self.config.settings.owners, self.world.hasher)
        self.outbox = Outbox(self.store.notices, self.config.settings.owners)
        self.schedules = Schedules(self.catalog, key_values, self.now)
        self.store.runs.keep_policies(self.catalog.policies.values())
        self.downtime = key_values.downtime()
        # No look would ever clear the error of a source that is no longer listed.
        unlisted = key_values.read("source_errors").keys() - {*self.config.sources, DIRECTORIES}
        key_values.write("source_errors", dict.fromkeys(unlisted))
        self.source_errors: dict[str, dict[str, str]] = key_values.read("source_errors")
        self.cluster.after_load(self)
        self.loaded = True

    def take_stored(self, run: RunRecord) -> bool:
        """Returns whether it is now the latest run of its task to be complete."""
        if not run.closed:
            self.catalog.assign(run)
            self.open.put(run)
        return self.world.others.note_verdict(run)

    def reconfigure(self, config: Config) -> None:
        self.flush()
        self.config = config
        self.load(self.open.runs.values())

    def adopt(self, runs: Iterable[RunRecord]) -> None:
        """Takes over the commands that an earlier daemon may have left running. A worker sees to its own."""
        for run in [each for each in runs if each.incident and each.incident.executing and not each.identity.worker]:
            recheck.after_restart(response := self.response(run))
            self.apply(response)
            self.mark(run, changed=False)  # its deadline may have passed

    def record_downtime(self, since: float) -> None:
        self.downtime.add(since, self.now)
        self.store.key_values.write("sight", {"blind": self.downtime.periods})

    def downtime_of(self, run: RunRecord) -> Downtime:
        downtime, worker = self.cluster.downtime_at(self, self.catalog.home_of(run)), run.identity.worker
        return self.workers.downtime_of(worker.key, downtime, self.now) if worker else downtime

    def find(self, run: str) -> RunRecord | None:
        return self.open.runs.get(run) or self.unwritten.runs.get(run) or self.store.runs.get(run)

    def find_incident(self, name: str, run: RunRecord | None) -> Incident | None:
        """While it is open, its run has the latest of it."""
        return run.incident if run and run.incident and run.incident.id == name else self.store.incidents.get(name)

    def mark(self, run: RunRecord, *, changed: bool = True, ordinary: bool = False) -> None:
        """Has the run judged before the commit, unless it has had only `ordinary` events, and its verdict holds."""
        if changed:
            self.cluster.place(self, run)
            self.unwritten.runs[run.id] = run
            self.world.others.note(run)
        if not run.closed:
            self.open.add(run)
            self._marked[run.id] = run
            if not ordinary:
                self._with_news.add(run.id)

    def wake_all(self) -> None:
        self.open.wake = {name: self.now for name, run in self.open.runs.items() if self.cluster.role(self, run)}

    def wake_incidents(self, tasks: Collection[str | None]) -> None:
        """A later run of these tasks is complete, which may supersede their incidents."""
        for name in self.open.in_incident if tasks else ():
            if name in self.open.wake and self.open.runs[name].task in tasks:
                self.open.wake[name] = self.now

    def mark_all(self) -> None:
        self.wake_all()
        self._mark_due()

    def _mark_due(self) -> None:
        wake, most = self.open.wake, self.cluster.runs_per_tick
        due = [name for name, at in wake.items() if at <= self.now]
        for name in heapq.nsmallest(most, due, key=wake.__getitem__) if most else due:
            self._marked[name] = self.open.runs[name]
            del wake[name]

    def tick(self) -> None:
        self._mark_due()
        for run in self.schedules.missed(self.now, lambda node: self.cluster.downtime_at(self, node)):
            if self.find(run.id) is None:
                run.identity.unseen |= self.workers.may_hide(run.task, self.now)
                self.mark(run)
        services.look_for(self)
        for silence in [each for each in self.world.silences.values() if each.until <= self.now]:
            self.world.set_silence(silence.id, None)
            self.mark_all()
        absences.review(self)
        self.post(self.outbox.due_digests(self.now))

    def mark_runs_of(self, worker: WorkerRecord) -> None:
        for run in self.workers.runs_of(worker.id.key):
            self.catalog.assign(run)
            self.mark(run, changed=False)

    def post(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self.effects.notices += self.outbox.post(notice, self.now)
            self.effects.owners.add(notice.owner)

    def judge_marked(self) -> None:
        """Judges every marked run before it responds to any, so that the brake sees them all."""
        self.world.caps.refresh(self.now)
        while self._marked or self._update_brake():  # failures also grow old, or are closed, with no new verdict
            marked = {name: run for name, run in self._marked.items() if self._needs_judging(run)}
            self._marked, self._with_news = {}, set()
            self.wake_incidents({run.task for run in marked.values() if self._judge(run)})
            self._update_brake()
            on_its_way = backlogs.Backlogs(self)
            for run in marked.values():
                response = self.response(run)
                if (later := on_its_way.put_off_until(run)) and self.cluster.role(self, run) == "holder":
                    self.open.wake[run.id] = later
                elif self.workers.is_gone(run) and self.cluster.role(self, run) and absences.give_up(self, response):
                    self.apply(response)
                else:
                    self.cluster.respond(self, response)
        self.world.others.update()

    def _needs_judging(self, run: RunRecord) -> bool:
        due = self.open.wake.get(run.id, 0)
        return run.id in self._with_news or not verdict_holds(run, self.catalog, self.now, due)

    def _update_brake(self) -> bool:
        """Whether it has lifted."""
        lifted, outages = self.world.brake.update(self.now)
        for states, failed in outages.items():
            self.effects.lines.append(("brake_on", {"runs": len(failed)}))
            self.post(notices.brake_on(self.catalog, states, failed))
        if lifted:
            self.effects.lines.append(("brake_off", {}))
            self.mark_all()
        return lifted

    def end_turn(self, run: RunRecord) -> None:
        """The next turn is about to take its place, perhaps before this one's last evidence was judged."""
        if run.closed and run.window and run.verdict:
            self.unwritten.keep_result(run, run.window, run.verdict)
        elif results.has_happened(run):
            self.unwritten.keep_result(run, *judge(run, self.catalog, self.downtime_of(run)))

    def note_loop(self, run: RunRecord, at: float | None) -> None:
        """Raises the alert now, as the rest of the batch may end the loop. An action waits for the whole batch."""
        is_news = at is None or self.now - at < self.catalog.task_of(run).window
        if is_news and not run.closed and self.cluster.role(self, run) == "holder":
            self.mark(run, changed=False)  # this judgement is not responded to in full
            self._judge(run)
            notices.alerts(response := self.response(run))
            self.post(response.notices)

    def note_others(self, run: RunRecord) -> None:
        """For a run whose outcome may be checked again: who else has worked in its directory since it stopped."""
        task, check = self.catalog.task_of(run), run.outcome.check
        if (check and check.status == "pass") or not outcome.has_outcome_to_check(run, task):
            return
        if run.outcome.others == "later":
            return
        unseen = outcome.may_have_missed_a_run(run, task, self.downtime_of(run))
        if outcome.take_others(run, "later" if unseen else self.world.others.since_stop(run)):
            self.unwritten.runs[run.id] = run

    def flush(self) -> None:
        self.judge_marked()
        unwritten, self.unwritten = self.unwritten, Unwritten()
        self.effects.saved.update(unwritten.runs)
        unwritten.write(self.store, self.now, self.world.hasher)
        self.outbox.flush()

    def _judge(self, run: RunRecord) -> bool:
        """Returns whether the run is now the latest of its task to be complete."""
        downtime, error = self.downtime_of(run), self._source_error(run)
        timers.advance(run, self.catalog.task_of(run), self.workers.known_until(run, self.now), downtime)
        node_gone, worker_gone = self.cluster.is_gone(self.catalog.home_of(run)), self.workers.is_gone(run)
        error = "its worker is gone" if worker_gone else error  # for a policy that knows nothing of workers
        liveness.take_outage(run, error, node_gone=node_gone, worker_gone=worker_gone)
        self.note_others(run)
        services.note(self, run)
        window, verdict = judge(run, self.catalog, downtime, time.perf_counter)
        if changed := run.take_verdict(window, verdict):
            self.unwritten.runs[run.id] = run
            self.unwritten.verdicts.append(self.store.runs.verdict_row(run, self.catalog.policy_of(run), self.now))
            facts = {"run": run.id, "state": verdict.state, "reasons": verdict.reasons, "alerts": verdict.alerts}
            self.effects.lines.append(("state", facts))
        if results.take_verdict(run, self.catalog.task_of(run)):
            self.unwritten.runs[run.id] = run
        self.open.put(run)
        self._report_to_parent(run)
        if self.schedules.note(run, self.now):
            self.unwritten.runs[run.id] = run
            for missed in self.open.runs.values():
                if missed.identity.missed and missed.task == run.task and not missed.stopped:
                    stop = Stop(self.now, "cancelled", "the task's next run began")
                    lifecycle.stop(missed, self.catalog.task_of(missed), stop, self.now)
                    self.mark(missed)
        return changed and self.world.others.note_verdict(run)

    def _source_error(self, run: RunRecord) -> str | None:
        """A firing that has not appeared may be in any source, unless its task names a runtime."""
        who = run.identity
        worker = self.workers.records.get(who.worker.key) if who.worker else None
        for by_source in [worker.source_errors] if worker else self.cluster.source_errors(self, run):
            hung = by_source.get(DIRECTORIES)
            if hung and (error := directories.error_for(run, self.catalog.task_of(run), hung, self.world.hasher)):
                return error
            if not who.followed:
                continue
            for source in by_source if who.missed and who.runtime not in self.adapters else [who.runtime]:
                if (errors := by_source.get(source)) and (error := errors.get(run.given_id) or errors.get("")):
                    return error
        return None

    def _report_to_parent(self, run: RunRecord) -> None:
        if (parent := self.open.runs.get(run.identity.retry_of or "")) and recheck.note_retry(parent, run):
            self.mark(parent)

    def response(self, run: RunRecord, *, collecting: bool = False) -> Response:
        return Response(run, self.catalog.task_of(run), self.world, self.now, self.downtime_of(run), collecting)

    def apply(self, response: Response) -> None:
        """Saves what was decided, and passes on what is to be done."""
        run = response.run
        if response.changed:
            self.unwritten.runs[run.id] = run
            self.unwritten.incidents |= response.incidents
            self.store.incidents.save_approvals(response.approvals.values())
            for line in response.trail:
                self.unwritten.trail.append((run.id, line))
                self.effects.lines.append((line.stage, {"run": run.id, "incident": line.incident, "code": line.code}))
            self.open.put(run)
            self.world.others.note(run)
            self._credit_retry(response)
        if response.started and run.incident:
            self.store.incidents.add_action(run.incident.id, run.task, self.now)
        if response.good_nudge:
            self.store.incidents.note_good_nudge(response.good_nudge)
        if response.lapsed:
            self.world.brake.note_lapse(run)
        self.post(response.notices)
        for order in response.orders:
            self._order(run, order)
        if run.closed:
            self.open.drop(run.id)
            self._marked.pop(run.id, None)
            self._report_to_parent(run)
            services.keep_watching(self, run)
            services.note(self, run)
        elif (role := self.cluster.role(self, run)) == "holder":
            self._schedule(response)
        elif role:
            self.open.wake[run.id] = self.now + response.task.interval

    def _credit_retry(self, response: Response) -> None:
        """A run that a retry has replaced gets no result from its action, so the recovery is the retry's."""
        for incident in response.incidents.values():
            if incident.resolution == "replaced" and incident.action and response.verdict.state != "complete":
                good = (name for name, it in incident.action.retries.items() if it.progressed or it.state == "complete")
                if retry := self.find(next(good, "")):
                    retry.handling.recovered += 1
                    self.unwritten.runs[retry.id] = retry

    def _order(self, run: RunRecord, order: ActionOrder | ProbeOrder) -> None:
        if worker := run.identity.worker:
            self.workers.post(worker.key, order, self.now)
            self.effects.workers.add(worker.key)
        else:
            self.effects.orders.append(order)

    def _schedule(self, response: Response) -> None:
        run, task = response.run, response.task
        wake = looks.next_look(response, self.catalog.policy_of(run))
        cut_off = self.workers.is_cut_off(run, self.now)  # its runs are looked at again when it is back
        probes = {} if cut_off else probe_results.probes_due(run, task, response.downtime, response.probes)
        for probe, due in probes.items():
            wake = min(wake, due if due > self.now else self.now + task.interval)  # an order may be lost
            if due <= self.now and (run.id, probe) not in self.probing:
                self.probing.add((run.id, probe))
                self._order(run, probe_results.order_for(probe, run, task, self.now))
        self.open.wake[run.id] = wake
