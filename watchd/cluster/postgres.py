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
from watchd.cluster.leases import RENEW_S, SCOPE, Roster
from watchd.cluster.running_actions import Custody, give_up
from watchd.config.load import Config
from watchd.engine.effects import Effects, ProbeOrder
from watchd.engine.engine import Engine
from watchd.recovery import incidents
from watchd.recovery.response import Notice, Step
from watchd.runs.downtime import Sight
from watchd.runs.record import Run
from watchd.store.changes import Change
from watchd.store.database import Store, StoreError
from watchd.tasks.recovery import InterruptAction, NudgeAction
from watchd.tasks.task import Task
from watchd.units import timestamp
from watchd.verdicts.judge import has_expired

_RUNS_PER_TICK = 2000  # keeps a turn short, as the other nodes wait for it
_HOLDS = {"switches", "silences", "source_errors"}


class NodeEngine(Engine):
    roster: Roster

    def __init__(self, config: Config, store: Store, adapters: Mapping[str, Adapter]) -> None:
        super().__init__(config, store, adapters)
        self.name, self._lease = config.settings.node, config.settings.lease
        self.nodes, self._joined_at = [self.name], 0.0
        self._states: dict[str, str] = {}
        self._sights: dict[str, Sight] = {}
        self._errors: dict[str, dict[str, dict[str, str]]] = {}  # the other nodes' source errors
        self._change, self._late = Change(), False
        self._custody = Custody(self.name)

    def transact(self, now: float, jobs: Sequence[Callable[[Engine], Any]]) -> tuple[list[Any], Effects]:
        results, effects = super().transact(now, jobs)
        effects.orders += self._custody.note(effects.orders, self.fleet.runs)
        absent = [name for name in self.roster.leases if name not in self.roster.up]
        self.nodes = [self.name, *(name for name in absent if self.roster.node_for(name) == self.name)]
        return results, effects

    def mark(self, run: Run, *, changed: bool = True) -> None:
        if changed:
            placement.place(run, self.catalog.task_of(run), self.name, self.now)
        super().mark(run, changed=changed)

    def mark_all(self) -> None:
        held = [run.id for run in self.fleet.runs.values() if self._holder(run) == self.name]
        self._wake = dict.fromkeys(held, self.now)

    def flush(self) -> None:
        self.settle()
        self._change.runs.update(self.unwritten.runs)
        super().flush()

    def post(self, notice: Notice) -> None:
        super().post(notice)
        self._change.owners.add(notice.owner)

    def note_alive(self) -> None:
        """The lease says that."""

    def leave(self) -> None:
        self.flush()
        self.roster.leave(self.name)

    def sight_for(self, task: Task) -> Sight:
        return self._sight_at(task.node)

    def sight_of(self, run: Run) -> Sight:
        return self._sight_at(placement.home_of(run, self.catalog.task_of(run)))

    def _sight_at(self, home: str | None) -> Sight:
        if home and home not in self._sights:
            self._sights[home] = self.roster.sight_of(home, self.sight)
        return self._sights[home] if home else self.sight

    def sees(self, run: str) -> bool:
        return self.fleet.runs[run].node == self.name

    def trusts(self, order: ProbeOrder) -> bool:
        run = self.fleet.runs.get(order.run)
        return bool(run and order.at >= self._joined_at and self._holder(run) == self.name)

    def delivers_to(self, owner: str) -> bool:
        return self.roster.node_for(owner) == self.name

    def describe(self) -> dict[str, Any]:
        leases = self.roster.leases.items()
        return {"nodes": {name: {"state": each.state, "seen_at": timestamp(each.seen_at)} for name, each in leases}}

    def respond(self, run: Run, *, collecting: bool = False) -> Step:
        step, needed = self.step(run, collecting=collecting), self._needed(run)
        held, attended = self._holder(run) == self.name, needed is None or needed in self.roster.up
        if attended and (held or (collecting and self._would_reply(step))):
            return super().respond(run, collecting=collecting)
        if held and needed:
            self._stand_in(step, needed)
        return step

    def apply(self, step: Step) -> None:
        execution = step.run.incident and step.run.incident.executing
        if execution and execution.node is None:
            execution.node = self.name
        super().apply(step)

    def _needed(self, run: Run) -> str | None:
        execution = run.incident and run.incident.executing
        return (execution.node if execution else None) or placement.home_of(run, self.catalog.task_of(run))

    def _holder(self, run: Run) -> str | None:
        needed = self._needed(run)
        return needed if needed in self.roster.up else self.roster.node_for(run.id)

    def _would_reply(self, step: Step) -> bool:
        """A message that goes back in a reply is the one action that needs nothing of the holder."""
        run, state = step.run, step.verdict.state
        action = step.task.recovery.action_for(state)
        if not (isinstance(action, NudgeAction | InterruptAction) and run.incident and run.incident.cause == state):
            return False
        return self.fleet.route(run, "nudge" if isinstance(action, NudgeAction) else "interrupt") == "reply"

    def _stand_in(self, step: Step, absent: str) -> None:
        """For a run whose node is away: gives up on its command, and closes it when it expires."""
        run = step.run
        if run.incident and run.incident.executing:
            if self.roster.state(absent) == "gone":
                give_up(step, self.roster.leases.get(absent))
                self.roster.save(absent)
                self.mark(run)
        elif has_expired(run, step.task, self.now, self.sight):
            incidents.close_run(step, "expired")
        self.apply(step)

    def _schedule(self, step: Step) -> None:
        run = step.run
        if self._holder(run) != self.name:
            self._wake.pop(run.id, None)
        elif self._needed(run) in (None, self.name):
            if step.probes and self._late:  # no result would be fresh enough for the gate, which would ask without end
                step.probes, step.wake_at = set(), min(step.wake_at, self.now + 1)
            super()._schedule(step)
        else:
            self._wake[run.id] = self.now + step.task.interval

    def _due(self) -> list[str]:
        due = heapq.nsmallest(_RUNS_PER_TICK, super()._due(), key=self._wake.__getitem__)
        for name in due:
            del self._wake[name]
        return due

    def _judge(self, run: Run) -> None:
        home = placement.home_of(run, self.catalog.task_of(run))
        run.node_gone = home is not None and self.roster.state(home) == "gone"
        super()._judge(run)

    def _source_error(self, run: Run) -> str | None:
        """A run that is local to no node may get its evidence through any."""
        for node in [run.node] if run.node else self.roster.up:
            if error := self._error_for(run, self.source_errors if node == self.name else self._errors.get(node, {})):
                return error
        return None

    def _begin(self) -> None:
        runs = None
        if not self._loaded:  # before the turn, as it may take long; the changes then cover what happened meanwhile
            self.store.changes.skip_to_end()
            runs = self.store.runs.open_runs()
        self.now = self.store.take_turn()
        self.effects.act_by = time.time() + self._lease - RENEW_S
        self._change, self._sights, self.roster = Change(), {}, Roster(self.store.facts, self.now)
        self.store.facts.written.clear()
        if (change := self.store.changes.take()) is None:
            raise StoreError("this node has fallen too far behind the others, and reads everything again")
        if runs is not None:
            self._load(runs)
        self._catch_up(change)
        self._keep_roster(reloaded=runs is not None)

    def _end(self) -> None:
        self.flush()
        self._change.scopes = self.store.facts.written - {SCOPE}
        self.store.changes.add(self._change)

    def _load(self, runs: Iterable[Run]) -> None:
        super()._load(runs)
        for task in (*self.catalog.tasks.values(), self.catalog.defaults):
            if task.node:
                self.roster.expect(task.node, self._lease)
        for run in [each for each in self.fleet.runs.values() if each.node]:
            placement.place(run, self.catalog.task_of(run), run.node or "", self.now)
        self._read_errors()

    def _read_errors(self) -> None:
        self._errors = {name: self.store.facts.of(name).read("source_errors") for name in self.roster.leases}

    def _catch_up(self, change: Change) -> None:
        for name in change.runs:
            self.fleet.drop(name)
            self._wake.pop(name, None)
        for run in self.store.runs.some(list(change.runs)):
            if not run.closed:
                self.catalog.assign(run)
                self.fleet.runs[run.id] = run
                self.fleet.count(run)
                if self._holder(run) == self.name:
                    self._wake[run.id] = 0
        if "sight" in change.scopes:
            self._read_sight()
        if "schedules" in change.scopes:
            self.timetable.read_again()
        if change.scopes & _HOLDS:
            self.fleet.read_switches()
            self._read_errors()
            self.mark_all()
        if change.owners:
            self.outbox.look_again()
            self.effects.owners |= change.owners

    def _keep_roster(self, *, reloaded: bool) -> None:
        roster = self.roster
        if (since := roster.blind_since()) is not None:
            self.lose_sight(since)
        if roster.renew(self.name, self._lease, starting=not self._restarted):
            self._joined_at = self.now
            self.effects.orders += self._custody.reclaim(roster.leases[self.name], self.now)
            roster.save(self.name)
        for name in roster.expire():
            self.effects.lines.append(("node_gone", {"node": name}))
            for notice in placement.notices_for_gone(name, self.catalog, self.fleet.runs.values()):
                self.post(notice)
        self._late = roster.blind_since() is not None
        states: dict[str, str] = {name: lease.state for name, lease in roster.leases.items()}
        if reloaded or states != self._states or self._joined_at == self.now:
            self._states = states
            self.mark_all()
            self.effects.owners.update(self.config.settings.owners)
        if reloaded:
            self._adopt(self._custody.unattended(self.fleet.runs.values()))
