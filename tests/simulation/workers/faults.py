"""What goes wrong with the network, the workers and the daemon."""

from .. import faults
from . import configs

_NOW_AND_THEN = (
    "partition",
    "worker_crash",
    "worker_suspension",
    "worker_reload",
    "full_disk",
    "suspension",
    "reload",
    "pause",
)


class Faults(faults.Faults):
    KINDS = (*faults.AT_COMMIT, *_NOW_AND_THEN, "loss", "delays", "duplicates", "skew", "failed_journal")

    def __init__(self, world):
        super().__init__(world)
        if self.random.random() < 0.15:  # with so few, actions must happen
            self.kinds = [kind for kind in self.kinds if kind in ("skew", "worker_reload")]

    def at_commit(self):
        """The commit that ends a worker's absence is the one whose loss would matter most."""
        if self.world.network.ends_a_silence() and self.strikes("failed_commit", 0.3):
            return "failed_commit"
        return super().at_commit() if self.random.random() < 0.5 else None  # there are more commits here

    def rage(self):
        while self.raging:
            for kind in _NOW_AND_THEN:
                if self.strikes(kind, 0.14 if kind == "partition" else 0.05):
                    getattr(self, f"_{kind}")()
            yield self.random.uniform(1, 3)

    def _any_host(self):
        """One with an agent at work is the likeliest."""
        working = [agent.host for agent in self.world.agents.values() if agent.stage == "working"]
        return self.random.choice(self.world.hosts + working * 4)

    def _partition(self):
        """A proxy may let one route through, or only the requests."""
        host, seconds = self._any_host(), self.random.choice([1, 3, 5, 8, 14, 25])
        lost = self.random.choice([("report", "poll", "hello")] * 4 + [("report",), ("poll",), ("replies",)])
        self.world.note(f"{host.name} loses {lost} for {seconds} s")
        host.cut_until |= dict.fromkeys(lost, self.world.clock.true + seconds)
        if self.strikes("crash_after_commit", 0.3):  # what the daemon knows of the partition must outlast that
            self.world.clock.after(self.random.uniform(0, seconds), self._crash)

    def _crash(self):
        if self.raging and self.world.daemon.store:
            self.world.note("crashed")
            self.world.daemon.crash()

    def _full_disk(self):
        host, seconds = self._any_host(), self.random.choice([2, 5, 16])
        self.world.note(f"{host.name} has a full disk for {seconds} s")
        host.journal.full_until = self.world.clock.true + seconds

    def _worker_crash(self):
        self._any_host().crash()

    def _worker_suspension(self):
        self._any_host().suspend(self.random.choice([2, 5, 12, 20]))

    def _worker_reload(self):
        self._any_host().reload()

    def _edited(self, tasks, name):
        tasks = tasks | {name: configs.daemon_task(self.random)}
        return tasks, configs.config_of(tasks, self.world.lease_s)

    def around_an_action(self, host, seconds):
        """The moments that matter are few, so faults are drawn to them."""
        clock, random = self.world.clock, self.random
        if self.strikes("worker_reload", 0.2):
            clock.after(random.uniform(0, seconds), host.reload)
        if self.strikes("reload", 0.1):
            clock.after(random.uniform(0, seconds), self._reload)
