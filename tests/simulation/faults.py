"""What goes wrong, and when. Each seed has its own subset, so that no kind of fault hides what another would show."""

from functools import partial

from watchd.engine import controls

from . import configs

AT_COMMIT = ("crash_before_commit", "crash_after_commit", "failed_commit")


class Faults:
    KINDS = (
        *AT_COMMIT,
        "duplicates",
        "delays",
        "clock_forward",
        "clock_back",
        "suspension",
        "dead_channel",
        "failing_probes",
        "racing_approvals",
        "reload",
        "pause",
        "silence",
    )

    def __init__(self, world):
        self.world, self.random, self.raging = world, world.random, True
        self._reloading = None  # the daemon's life, while a reload waits for its commit
        self.kinds = [kind for kind in self.KINDS if self.random.random() < 0.55]
        self.dead_until = dict.fromkeys(configs.CHANNELS, 0.0)

    def strikes(self, kind, chance):
        struck = self.raging and kind in self.kinds and self.random.random() < chance
        self.world.counts[kind] += struck
        return struck

    def at_commit(self):
        """A commit that has just had an incident to deal with is the likeliest to be followed by an action."""
        chance = 0.03 if self.world.ledger.troubled else 0.01
        return next((kind for kind in AT_COMMIT if self.strikes(kind, chance * (1 + (kind == "failed_commit")))), None)

    def downtime(self):
        return self.random.choice([0.2, 0.2, 1, 4, 14])

    def rage(self):
        while self.raging:
            for kind in ("clock_forward", "clock_back", "suspension", "dead_channel", "reload", "pause", "silence"):
                if self.strikes(kind, 0.07):
                    getattr(self, f"_{kind}")()
            yield self.random.uniform(1, 3)

    def _jump(self, seconds):
        self.world.note(f"the clock jumps by {seconds} s")
        self.world.clock.error += seconds
        self.world.clock.stepped_back += max(0, -seconds)

    def _clock_forward(self):
        self._jump(self.random.choice([1, 5, 60, 3600]))

    def _clock_back(self):
        """Only where it can be noticed: watchd is running, and no event of this host is on its way across the jump."""
        world = self.world
        running = world.daemon.store and world.clock.true >= world.daemon.frozen_until
        if running and not any(each.local and each.in_flight for each in world.agents.values()):
            world.daemon.commit(faults=False)
            self._jump(-self.random.choice([1, 5, 60, 3600]))
            world.clock.after(0.05, partial(world.daemon.commit, faults=False))

    def _suspension(self):
        self.world.note("watchd is suspended")
        self.world.daemon.frozen_until = self.world.clock.true + self.random.choice([3, 12])

    def _dead_channel(self):
        self.dead_until[self.random.choice(configs.CHANNELS)] = self.world.clock.true + self.random.uniform(2, 40)

    def after_approval_request(self, task):
        if self.strikes("reload", 0.25):
            self._reload(task)

    def _reload(self, name=None):
        if self._reloading == self.world.daemon.life:  # the daemon does one at a time
            return
        self._reloading = self.world.daemon.life
        world, name = self.world, name or self.random.choice(sorted(self.world.tasks))
        tasks, config = self._edited(world.tasks, name)

        def taken(_):
            world.note(f"reloaded {name}")
            world.tasks, world.config, self._reloading = tasks, config, None

        world.daemon.insist(lambda engine: engine.reconfigure(config), world.daemon.life, committed=taken)

    def _edited(self, tasks, name):
        tasks = tasks | {name: configs.edited(self.random, tasks[name])}
        return tasks, configs.config_of(tasks)

    def _pause(self):
        self.set_pause(on=not self.world.ledger.paused)

    def set_pause(self, *, on):
        self.world.daemon.submit(
            lambda engine: controls.pause(engine, on=on, reason=None, by="oncall"),
            committed=lambda _: self.world.ledger.set_pause(on),
        )

    def _silence(self):
        task, seconds = self.random.choice(sorted(self.world.tasks)), self.random.uniform(3, 12)

        def silence(engine):
            controls.add_silence(engine, task=task, run=None, until=engine.now + seconds, reason="-", by="oncall")

        self.world.daemon.submit(silence, committed=lambda _: self.world.ledger.silence(task, seconds))
