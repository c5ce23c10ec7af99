"""One node among several. docs/nodes.md gives the guarantees.

Each node has every open run in memory. A transaction takes the database's one lock and reads what the others have
changed, so its jobs decide on the same state as a lone daemon's would: caps, the brake and digests need nothing more.
Any node folds evidence and gives a verdict. Only a run's holder probes it and responds to that verdict.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from watchd.cluster.leases import RENEW_S, SCOPE, Leases
from watchd.cluster.running_actions import RunningActions
from watchd.engine import brake, workers
from watchd.engine.engine import Engine, Role
from watchd.errors import StoreError
from watchd.orders import ActionOrder
from watchd.recovery import gate, incidents, notices, recheck
from watchd.recovery.response import Response
from watchd.runs import identity, liveness
from watchd.runs.downtime import Downtime
from watchd.runs.record import RunRecord
from watchd.store.changes import Change
from watchd.units import timestamp


class Postgres:
    leases: Leases
    runs_per_tick: int | None = 2000  # keeps a transaction short, as the other nodes wait for it

    def __init__(self, name: str, lease_s: float) -> None:
        self._name, self._lease_s, self._running = name, lease_s, RunningActions(name)
        self.nodes: Sequence[str] = [name]
        self.joined_at = self._act_by = 0.0
        self._late = False
        self._states: dict[str, str] = {}
        self._downtimes: dict[str, Downtime] = {}
        self._errors: dict[str, dict[str, dict[str, str]]] = {}  # the other nodes' source errors
        self._owners: set[str] = set()  # who has new notices from other nodes

    def begin(self, engine: Engine) -> None:
        store, runs = engine.store, None
        if not engine.loaded:  # before the lock, as it may take long; the changes then cover what happened meanwhile
            store.changes.skip_to_end()
            runs = store.runs.open_runs()
        engine.now = store.take_lock()
        self._act_by = time.time() + self._lease_s - RENEW_S
        self._downtimes, self.leases = {}, Leases(store.key_values, engine.now)
        store.key_values.written.clear()
        if runs is not None:
            engine.load(runs)
        self.catch_up(engine)
        self._keep_leases(engine, reloaded=runs is not None)

    def catch_up(self, engine: Engine) -> None:
        if (change := engine.store.changes.take()) is None:
            raise StoreError("this node has fallen too far behind the others, and reads everything again")
        if change.scopes & {workers.SCOPE, workers.HEARD}:  # first, as they say what the runs' tasks are
            runs = [run for key in engine.workers.read(engine.now) for run in engine.workers.runs_of(key)]
            engine.open.wake |= {run.id: 0 for run in runs if self.role(engine, run)}
        for name in change.runs:
            engine.open.drop(name)
        completed = set()
        for run in engine.store.runs.some(list(change.runs)):
            if engine.take_stored(run):
                completed.add(run.task)
            if not run.closed and self.role(engine, run):
                engine.open.wake[run.id] = 0
        engine.wake_incidents(completed)
        if brake.SCOPE in change.scopes:
            engine.world.brake.read()
            engine.wake_all()
        if "sight" in change.scopes:
            engine.downtime = engine.store.key_values.downtime()
        if "schedules" in change.scopes:
            engine.schedules.read_again()
        if change.scopes & {"switches", "silences", "source_errors"}:
            engine.world.read_switches()
            self._read_errors(engine)
            engine.wake_all()
        if change.owners:
            engine.outbox.look_again()
            self._owners |= change.owners

    def after_load(self, engine: Engine) -> None:
        for node in filter(None, (task.node for task in engine.catalog.all_tasks)):
            self.leases.expect(node, self._lease_s)
        for run in engine.open.runs.values():
            _unbind_if_elsewhere(engine, run)
        self._read_errors(engine)

    def _read_errors(self, engine: Engine) -> None:
        self._errors = {name: engine.store.key_values.of(name).read("source_errors") for name in self.leases.by_node}

    def _keep_leases(self, engine: Engine, *, reloaded: bool) -> None:
        leases = self.leases
        if (since := leases.late_since()) is not None:
            engine.record_downtime(since)
        if leases.renew(self._name, self._lease_s, starting=not engine.committed_at):
            self.joined_at = engine.now
            engine.effects.orders += self._running.reclaim(leases.by_node[self._name], engine.now)
            leases.save(self._name)
        for name in leases.expire():
            _report_gone(engine, name)
        self._late = leases.late_since() is not None
        states: dict[str, str] = {name: lease.state for name, lease in leases.by_node.items()}
        if reloaded or states != self._states or self.joined_at == engine.now:
            self._states = states
            engine.wake_all()
            self._owners.update(engine.config.settings.owners)
        if reloaded:
            engine.adopt(self._running.unattended(engine.open.runs.values()))

    def end(self, engine: Engine) -> None:
        effects, store = engine.effects, engine.store
        store.changes.add(Change(effects.saved, store.key_values.written - {SCOPE}, effects.owners))

    def after_commit(self, engine: Engine) -> None:
        effects, leases = engine.effects, self.leases
        effects.owners, self._owners = effects.owners | self._owners, set()
        actions = [replace(it, act_by=self._act_by) for it in effects.orders if isinstance(it, ActionOrder)]
        probes = [it for it in effects.orders if not isinstance(it, ActionOrder)]
        effects.orders = [*actions, *self._running.note(actions, engine.open.runs), *probes]
        absent = [name for name in leases.by_node if name not in leases.up]
        self.nodes = [self._name, *(name for name in absent if leases.node_for(name) == self._name)]

    def leave(self, engine: Engine) -> None:
        engine.flush()
        self.leases.leave(self._name)

    def place(self, engine: Engine, run: RunRecord) -> None:
        """After this node has changed the run. A pid or a directory means something only on the host that sent it."""
        who = run.identity
        if who.worker:
            return  # it is local to that, and follows it from node to node
        if who.node is None and (run.liveness.processes or (who.local and (who.workdir or who.followed))):
            identity.bind(run, self._name)
        _unbind_if_elsewhere(engine, run)
        if who.node != self._name:
            liveness.keep_processes(run, lambda each: each.since < engine.now)

    def role(self, engine: Engine, run: RunRecord) -> Role:
        if (needed := _needed(engine, run)) in self.leases.up:
            return "holder" if needed == self._name else None
        return None if self.leases.node_for(run.id) != self._name else "stand_in" if needed else "holder"

    def respond(self, engine: Engine, response: Response) -> None:
        run = response.run
        role, needed, incident = self.role(engine, run), _needed(engine, run), run.incident
        # A message that goes back in a reply is the one action that needs nothing of the holder.
        replying = response.collecting and incident and incident.cause == response.trouble
        replying = replying and gate.Candidate(response, response.trouble).path == "reply"
        if role == "holder" or (replying and needed in (None, *self.leases.up)):
            incidents.respond(response)
            if response.probes and self._late:  # no result would be fresh enough, so the gate would ask without end
                response.probes = set()
                response.wake_at(engine.now + 1)
        elif role and needed and incident and (execution := incident.executing):
            if self.is_gone(needed):
                deadline = execution.started_at + response.task.recovery.max_duration
                self.leases.leave_command(needed, (run.id, incident.id, execution.pid, execution.born, deadline))
                recheck.give_up(response, incident)
                engine.mark(run)
        elif role:
            incidents.expire(response, engine.downtime)
        engine.apply(response)

    def downtime_at(self, engine: Engine, node: str | None) -> Downtime:
        if node and node not in self._downtimes:
            self._downtimes[node] = self.leases.downtime_of(node, engine.downtime)
        return self._downtimes[node] if node else engine.downtime

    def is_gone(self, node: str | None) -> bool:
        return node is not None and self.leases.state(node) == "gone"

    def source_errors(self, engine: Engine, run: RunRecord) -> list[dict[str, dict[str, str]]]:
        """A run that is local to no node may get its evidence through any."""
        nodes = [run.identity.node] if run.identity.node else self.leases.up
        return [engine.source_errors if node == self._name else self._errors.get(node, {}) for node in nodes]

    def delivers_to(self, owner: str) -> bool:
        return self.leases.node_for(owner) == self._name

    def describe(self) -> dict[str, Any]:
        leases = self.leases.by_node.items()
        return {"nodes": {name: {"state": each.state, "seen_at": timestamp(each.seen_at)} for name, each in leases}}


def _needed(engine: Engine, run: RunRecord) -> str | None:
    execution = run.incident.executing if run.incident else None
    return (execution and execution.node) or engine.catalog.home_of(run)


def _unbind_if_elsewhere(engine: Engine, run: RunRecord) -> None:
    if run.identity.node not in (None, engine.catalog.home_of(run)):
        identity.bind(run, None)
        liveness.keep_processes(run, lambda _: False)


def _report_gone(engine: Engine, node: str) -> None:
    runs = [run for run in engine.open.runs.values() if run.identity.node == node]
    tasks = [task for task in engine.catalog.all_tasks if task.node == node]
    unfinished = [run for run in runs if not (run.verdict and run.verdict.state in ("complete", "ended"))]
    tasks += map(engine.catalog.task_of, unfinished)
    summary = f"The watchd node {node} is gone."
    advice = "Runs that only it can watch are uncertain, and watchd will not act on them. Check its host."
    engine.effects.lines.append(("node_gone", {"node": node}))
    engine.post(notices.to_owners(tasks, "node.gone", f"node {node} is gone", summary, advice, node=node))
