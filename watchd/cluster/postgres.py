"""The engine of one node among several. docs/nodes.md gives the guarantees.

Each node has every open run in memory. A transaction takes the database's one turn and reads what the others have
changed, so its jobs decide on the same state as a lone daemon's would: caps, the brake and digests need nothing more.
Any node folds evidence and gives a verdict. Only a run's holder probes it and responds to that verdict.
"""

import heapq
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from watchd.adapter import Adapter
from watchd.cluster import placement
from watchd.cluster.leases import RENEW_S, SCOPE, Leases
from watchd.cluster.running_actions import RunningActions, give_up
from watchd.config.load import Config
from watchd.engine.effects import Effects, ProbeOrder
from watchd.engine.engine import Engine
from watchd.recovery import incidents
from watchd.recovery.response import Notice, Response
from watchd.runs.downtime import Downtime
from watchd.runs.record import RunRecord
from watchd.store.changes import Change
from watchd.store.database import Store, StoreError
from watchd.tasks.recovery import InterruptAction, NudgeAction
from watchd.units import timestamp
from watchd.verdicts.judge import has_expired

_RUNS_PER_TICK = 2000  # keeps a turn short, as the other nodes wait for it
_SWITCHES = {"switches", "silences", "source_errors"}


class NodeEngine(Engine):
    leases: Leases

    def __init__(self, config: Config, store: Store, adapters: Mapping[str, Adapter]) -> None:
        super().__init__(config, store, adapters)
        self.name, self._lease = config.settings.node, config.settings.lease
        self.nodes, self._joined_at = [self.name], 0.0
        self._states: dict[str, str] = {}
        self._downtimes: dict[str, Downtime] = {}
        self._errors: dict[str, dict[str, dict[str, str]]] = {}  # the other nodes' source errors
        self._change, self._late = Change(), False
        self._running_actions = RunningActions(self.name)

    def transact(self, now: float, jobs: Sequence[Callable[[Engine], Any]]) -> tuple[list[Any], Effects]:
        results, effects = super().transact(now, jobs)
        effects.orders += self._running_actions.note(effects.orders, self.open.runs)
        absent = [name for name in self.leases.by_node if name not in self.leases.up]
        self.nodes = [self.name, *(name for name in absent if self.leases.node_for(name) == self.name)]
        return results, effects

    def mark(self, run: RunRecord, *, changed: bool = True) -> None:
        if changed:
            placement.place(run, self.catalog.task_of(run), self.name, self.now)
        super().mark(run, changed=changed)

    def mark_all(self) -> None:
        held = [run.id for run in self.open.runs.values() if self._holder(run) == self.name]
        self._wake = dict.fromkeys(held, self.now)

    def flush(self) -> None:
        self.judge_marked()
        self._change.runs.update(self.unwritten.runs)
        super().flush()

    def post(self, notice: Notice) -> None:
        super().post(notice)
        self._change.owners.add(notice.owner)

    def note_alive(self) -> None:
        """The lease says that."""

    def leave(self) -> None:
        self.flush()
        self.leases.leave(self.name)

    def downtime_of(self, run: RunRecord) -> Downtime:
        return self.downtime_at(placement.home_of(run, self.catalog.task_of(run)))

    def downtime_at(self, node: str | None) -> Downtime:
        if node and node not in self._downtimes:
            self._downtimes[node] = self.leases.downtime_of(node, self.downtime)
        return self._downtimes[node] if node else self.downtime

    def sees(self, run: str) -> bool:
        return self.open.runs[run].identity.node == self.name

    def trusts(self, order: ProbeOrder) -> bool:
        run = self.open.runs.get(order.run)
        return bool(run and order.at >= self._joined_at and self._holder(run) == self.name)

    def delivers_to(self, owner: str) -> bool:
        return self.leases.node_for(owner) == self.name

    def describe(self) -> dict[str, Any]:
        leases = self.leases.by_node.items()
        return {"nodes": {name: {"state": each.state, "seen_at": timestamp(each.seen_at)} for name, each in leases}}

    def respond(self, run: RunRecord, *, collecting: bool = False) -> Response:
        response, needed = self.response(run, collecting=collecting), self._needed(run)
        held, attended = self._holder(run) == self.name, needed is None or needed in self.leases.up
        if attended and (held or (collecting and self._would_reply(response))):
            return super().respond(run, collecting=collecting)
        if held and needed:
            self._stand_in(response, needed)
        return response

    def apply(self, response: Response) -> None:
        execution = response.run.incident and response.run.incident.executing
        if execution and execution.node is None:
            execution.node = self.name
        super().apply(response)

    def _needed(self, run: RunRecord) -> str | None:
        execution = run.incident and run.incident.executing
        return (execution.node if execution else None) or placement.home_of(run, self.catalog.task_of(run))

    def _holder(self, run: RunRecord) -> str | None:
        needed = self._needed(run)
        return needed if needed in self.leases.up else self.leases.node_for(run.id)

    def _would_reply(self, response: Response) -> bool:
        """A message that goes back in a reply is the one action that needs nothing of the holder."""
        run, state = response.run, response.verdict.state
        action = response.task.recovery.action_for(state)
        if not (isinstance(action, NudgeAction | InterruptAction) and run.incident and run.incident.cause == state):
            return False
        return self.open.route(run, "nudge" if isinstance(action, NudgeAction) else "interrupt") == "reply"

    def _stand_in(self, response: Response, absent: str) -> None:
        """For a run whose node is away: gives up on its command, and closes it when it expires."""
        run = response.run
        if run.incident and run.incident.executing:
            if self.leases.state(absent) == "gone":
                give_up(response, self.leases.by_node.get(absent))
                self.leases.save(absent)
                self.mark(run)
        elif has_expired(run, response.task, self.now, self.downtime):
            incidents.close_run(response, "expired")
        self.apply(response)

    def _schedule(self, response: Response) -> None:
        run = response.run
        if self._holder(run) != self.name:
            self._wake.pop(run.id, None)
        elif self._needed(run) in (None, self.name):
            if (
                response.probes and self._late
            ):  # no result would be fresh enough for the gate, which would ask without end
                response.probes, response.wake_at = set(), min(response.wake_at, self.now + 1)
            super()._schedule(response)
        else:
            self._wake[run.id] = self.now + response.task.interval

    def _due(self) -> list[str]:
        due = heapq.nsmallest(_RUNS_PER_TICK, super()._due(), key=self._wake.__getitem__)
        for name in due:
            del self._wake[name]
        return due

    def _is_gone(self, run: RunRecord) -> bool:
        home = placement.home_of(run, self.catalog.task_of(run))
        return home is not None and self.leases.state(home) == "gone"

    def _source_error(self, run: RunRecord) -> str | None:
        """A run that is local to no node may get its evidence through any."""
        for node in [run.identity.node] if run.identity.node else self.leases.up:
            if error := self._error_for(run, self.source_errors if node == self.name else self._errors.get(node, {})):
                return error
        return None

    def _begin(self) -> None:
        runs = None
        if not self._loaded:  # before the turn, as it may take long; the changes then cover what happened meanwhile
            self.store.changes.skip_to_end()
            runs = self.store.runs.open_runs()
        self.now = self.store.take_lock()
        self.effects.act_by = time.time() + self._lease - RENEW_S
        self._change, self._downtimes, self.leases = Change(), {}, Leases(self.store.key_values, self.now)
        self.store.key_values.written.clear()
        if (change := self.store.changes.take()) is None:
            raise StoreError("this node has fallen too far behind the others, and reads everything again")
        if runs is not None:
            self._load(runs)
        self._catch_up(change)
        self._keep_roster(reloaded=runs is not None)

    def _end(self) -> None:
        self.flush()
        self._change.scopes = self.store.key_values.written - {SCOPE}
        self.store.changes.add(self._change)

    def _load(self, runs: Iterable[RunRecord]) -> None:
        super()._load(runs)
        for task in (*self.catalog.tasks.values(), self.catalog.defaults):
            if task.node:
                self.leases.expect(task.node, self._lease)
        for run in [each for each in self.open.runs.values() if each.identity.node]:
            placement.place(run, self.catalog.task_of(run), run.identity.node or "", self.now)
        self._read_errors()

    def _read_errors(self) -> None:
        self._errors = {name: self.store.key_values.of(name).read("source_errors") for name in self.leases.by_node}

    def _catch_up(self, change: Change) -> None:
        for name in change.runs:
            self.open.drop(name)
            self._wake.pop(name, None)
        for run in self.store.runs.some(list(change.runs)):
            if not run.closed:
                self.catalog.assign(run)
                self.open.runs[run.id] = run
                self.open.count(run)
                if self._holder(run) == self.name:
                    self._wake[run.id] = 0
        if "sight" in change.scopes:
            self._read_downtime()
        if "schedules" in change.scopes:
            self.schedules.read_again()
        if change.scopes & _SWITCHES:
            self.open.read_switches()
            self._read_errors()
            self.mark_all()
        if change.owners:
            self.outbox.look_again()
            self.effects.owners |= change.owners

    def _keep_roster(self, *, reloaded: bool) -> None:
        leases = self.leases
        if (since := leases.late_since()) is not None:
            self.record_downtime(since)
        if leases.renew(self.name, self._lease, starting=not self._has_committed):
            self._joined_at = self.now
            self.effects.orders += self._running_actions.reclaim(leases.by_node[self.name], self.now)
            leases.save(self.name)
        for name in leases.expire():
            self.effects.lines.append(("node_gone", {"node": name}))
            for notice in placement.notices_for_gone(name, self.catalog, self.open.runs.values()):
                self.post(notice)
        self._late = leases.late_since() is not None
        states: dict[str, str] = {name: lease.state for name, lease in leases.by_node.items()}
        if reloaded or states != self._states or self._joined_at == self.now:
            self._states = states
            self.mark_all()
            self.effects.owners.update(self.config.settings.owners)
        if reloaded:
            self._adopt(self._running_actions.unattended(self.open.runs.values()))
