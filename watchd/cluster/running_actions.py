"""The commands and requests that one node among several is performing, and those that a lost node left behind."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from watchd.cluster.leases import Lease
from watchd.orders import ActionOrder, Work
from watchd.runs.record import RunRecord


class RunningActions:
    def __init__(self, node: str) -> None:
        self._node = node
        self._given: dict[tuple[str, float], ActionOrder] = {}  # by incident and start: an undo has its own

    def runs(self) -> set[str]:
        return {order.run for order in self._given.values()}

    def note(self, orders: Iterable[ActionOrder], runs: Mapping[str, RunRecord]) -> list[ActionOrder]:
        """After a commit. Returns the orders to stop what has ended, been closed, or been given up by another node."""
        for order in orders:
            if order.verb in ("start", "undo", "adopt") and (key := self._running(runs.get(order.run))):
                self._given[key] = order
        over = [self._given.pop(key) for key, it in [*self._given.items()] if self._running(runs.get(it.run)) != key]
        return [replace(order, verb="stop", work=Work()) for order in over if not self._has(order.incident)]

    def unattended(self, runs: Iterable[RunRecord]) -> list[RunRecord]:
        """Those whose order this daemon never got: it has restarted since, or the reply to the commit was lost."""
        return [run for run in runs if (key := self._running(run)) and key not in self._given]

    def reclaim(self, lease: Lease, now: float) -> Iterator[ActionOrder]:
        """What was given up while this node was gone is still held to its deadline."""
        commands, lease.commands = lease.commands, []
        for run, incident, pid, born, deadline in commands:
            if not self._has(incident):
                limit_s = max(0, deadline - now)
                yield ActionOrder("adopt", run, "", incident, "command", limit_s=limit_s, pid=pid, born=born)

    def _has(self, incident: str) -> bool:
        return any(name == incident for name, _ in self._given)

    def _running(self, run: RunRecord | None) -> tuple[str, float] | None:
        if run and run.incident and (execution := run.incident.executing) and execution.node == self._node:
            return run.incident.id, execution.started_at
        return None
