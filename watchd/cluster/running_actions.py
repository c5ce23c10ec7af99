"""The commands and requests that one node among several is performing, and those that a lost node left behind."""

from collections.abc import Iterable, Iterator, Mapping

from watchd.cluster.leases import Lease
from watchd.recovery import recheck
from watchd.recovery.response import Order, Response
from watchd.runs.record import RunRecord


class RunningActions:
    def __init__(self, node: str) -> None:
        self._node = node
        self._given: dict[tuple[str, float], Order] = {}  # by incident and start, which tells an undo from its action

    def note(self, orders: Iterable[Order], runs: Mapping[str, RunRecord]) -> list[Order]:
        """After a commit. Returns the orders to stop what has ended, been closed, or been given up by another node."""
        for order in orders:
            if order.verb in ("start", "undo", "adopt") and (key := self._running(runs.get(order.run))):
                self._given[key] = order
        over = [
            self._given.pop(key) for key, order in [*self._given.items()] if self._running(runs.get(order.run)) != key
        ]
        return [
            Order("stop", each.run, each.runtime, each.incident, each.kind)
            for each in over
            if not self._has(each.incident)
        ]

    def unattended(self, runs: Iterable[RunRecord]) -> list[RunRecord]:
        """Those whose order this daemon never got: it has restarted since, or the reply to the commit was lost."""
        return [run for run in runs if (key := self._running(run)) and key not in self._given]

    def reclaim(self, lease: Lease, now: float) -> Iterator[Order]:
        """What was given up while this node was gone is still held to its deadline."""
        commands, lease.commands = lease.commands, []
        for run, incident, pid, born, deadline in commands:
            if not self._has(incident):
                yield Order("adopt", run, "", incident, "command", limit_s=max(0, deadline - now), pid=pid, born=born)

    def _has(self, incident: str) -> bool:
        return any(name == incident for name, _ in self._given)

    def _running(self, run: RunRecord | None) -> tuple[str, float] | None:
        if run and run.incident and (execution := run.incident.executing) and execution.node == self._node:
            return run.incident.id, execution.started_at
        return None


def give_up(response: Response, lease: Lease | None) -> None:
    """The node that ran it is gone. As after a crash, the result is unknown, so nothing is repeated or undone."""
    incident = response.run.incident
    execution = incident and incident.executing
    assert incident and execution
    if lease:
        deadline = execution.started_at + response.task.recovery.max_duration
        lease.commands.append((response.run.id, incident.id, execution.pid, execution.born, deadline))
    execution.orphan = True
    recheck.finish(response, incident, "unknown", f"the node {execution.node} was lost while it ran")
