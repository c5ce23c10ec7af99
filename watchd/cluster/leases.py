"""The nodes of one database, and their leases. Each transaction reads them all."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from watchd.runs.downtime import LONGEST_GAP_S, Downtime
from watchd.store.key_values import KeyValues
from watchd.store.run_rows import Share, slot_of

SCOPE = "nodes"
RENEW_S = 0.4
_FORGET_S = 7 * 86400
LeftCommand = tuple[str, str, int | None, float | None, float]  # run, incident, pid, the process's birth, and deadline


@dataclass
class Lease:
    seen_at: float
    until: float
    # A node that has `stopped` has handed its work over. It is `gone`, like any other, when its lease runs out.
    state: Literal["up", "stopped", "gone"]
    away: list[tuple[float, float]] = field(default_factory=list)
    commands: list[LeftCommand] = field(default_factory=list)  # those that it may have left running


class Leases:
    def __init__(self, stored: dict[str, Any], now: float) -> None:
        self._stored, self._now, self._changed = stored, now, set[str]()
        self.by_node = {name: Lease(**data) for name, data in sorted(stored.items())}
        self.last_commit = max((each.seen_at for each in self.by_node.values()), default=now)
        self._list_those_up()

    def state(self, name: str) -> str:
        return self.by_node[name].state if name in self.by_node else "gone"

    def node_for(self, key: str) -> str | None:
        """Shares work out among the nodes that are up, and not late."""
        return self.prompt[slot_of(key) % len(self.prompt)] if self.prompt else None

    def share_of(self, name: str) -> Share:
        return Share(name, self.up, self.prompt.index(name) if name in self.prompt else -1, len(self.prompt) or 1)

    def late_since(self) -> float | None:
        """While any node is late, evidence that was sent to it is missing, and no node can tell whose."""
        since = min((self.by_node[name].seen_at for name in self.up), default=self.last_commit)
        return since if self._now - since > LONGEST_GAP_S else None

    def downtime_of(self, name: str, shared: Downtime) -> Downtime:
        """For the runs that only this node can watch."""
        if (lease := self.by_node.get(name)) is None:
            return shared
        absent = [] if lease.state == "up" else [(lease.seen_at, self._now)]
        return shared.joined((start, end) for start, end in [*lease.away, *absent])

    def renew(self, name: str, seconds: float, *, starting: bool) -> bool:
        """Whether the node has just joined, or come back."""
        lease = self.by_node.setdefault(name, Lease(self._now, self._now, "stopped"))
        joined = starting or lease.state != "up"
        if joined:
            lease.away = [*lease.away[-20:], (lease.seen_at, self._now)]
        if joined or self._now - lease.seen_at >= RENEW_S:
            lease.seen_at, lease.until, lease.state = self._now, self._now + seconds, "up"
            self.save(name)
        return joined

    def expect(self, name: str, seconds: float) -> None:
        """A node that a task names gets one lease's time in which to appear."""
        if name not in self.by_node:
            self.by_node[name] = Lease(self._now, self._now + seconds, "stopped")
            self.save(name)

    def leave(self, name: str) -> None:
        self.by_node[name].seen_at, self.by_node[name].state = self._now, "stopped"
        self.save(name)

    def leave_command(self, name: str, command: LeftCommand) -> None:
        if name in self.by_node:
            self.by_node[name].commands = [*self.by_node[name].commands, command]
            self.save(name)

    def expire(self) -> list[str]:
        """The nodes that have just gone. Time in which no node could commit counts against no lease."""
        stall, gone = self._now - self.last_commit - LONGEST_GAP_S, []
        for name, lease in list(self.by_node.items()):
            if lease.state == "gone" and self._now - lease.until > _FORGET_S:
                del self.by_node[name]
                self.save(name)
            if lease.state != "gone" and lease.seen_at < self._now and (stall > 0 or lease.until <= self._now):
                lease.until += max(0, stall)
                if lease.until <= self._now:
                    lease.state = "gone"
                    gone.append(name)
                self.save(name)
        return gone

    def rewind(self, seconds: float) -> None:
        """PostgreSQL's clock has stepped back."""
        self.last_commit -= seconds
        for name, lease in self.by_node.items():
            lease.seen_at, lease.until = lease.seen_at - seconds, lease.until - seconds
            lease.away = [(start - seconds, end - seconds) for start, end in lease.away]
            self.save(name)

    def save(self, name: str) -> None:
        self._changed.add(name)
        self._list_those_up()

    def write(self, key_values: KeyValues) -> None:
        """Just before the commit, and in one order, so that a node seldom waits for another's row."""
        for name in sorted(self._changed):
            if name in self.by_node:
                key_values.swap(SCOPE, name, self._stored.get(name), asdict(self.by_node[name]))
            else:
                key_values.write(SCOPE, {name: None})

    def _list_those_up(self) -> None:
        self.up = sorted(name for name, lease in self.by_node.items() if lease.state == "up")
        self.prompt = [name for name in self.up if self._now - self.by_node[name].seen_at <= LONGEST_GAP_S]
