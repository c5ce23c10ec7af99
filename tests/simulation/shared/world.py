"""One seed's story: a nightly job with a fixed id and a queue of runs, for several days, while watchd is disturbed."""

from collections import Counter, defaultdict
from functools import partial
from random import Random

from watchd.privacy.redactor import Redactor

from ..clock import Clock
from ..daemon import Daemon
from . import configs
from .agents import FATES, Turn
from .configs import DAY
from .host import PERSON, Directory, Processes, Worker
from .oracle import Oracle

_DAYS = 3
_KINDS = ("crash", "reload", "rename", "outage", "fix by hand", "stranger", "overlap")


class Faults:
    raging = False  # the daemon ticks evenly

    def __init__(self, world):
        self.world, self.kinds = world, [kind for kind in _KINDS if world.random.random() < 0.55]

    def strikes(self, kind, chance):
        struck = kind in self.kinds and self.world.random.random() < chance
        self.world.counts[kind] += struck
        return struck

    def at_commit(self):
        checking = any(each.locked for each in self.world.directories.values())
        if self.strikes("crash", 0.12 if checking else 0.02):
            return self.world.random.choice(["crash_before_commit", "crash_after_commit"])
        return None

    def downtime(self):
        self.world.worker.die()
        return self.world.random.choice([0.2, 0.2, 3, 12, DAY])


class SharedWorld:
    def __init__(self, seed, path):
        self.random, self.clock, self.hasher = Random(seed), Clock(), Redactor(bytes(32))
        self.story, self.counts, self.turns = [], Counter(), []
        self.directories, self.processes = defaultdict(Directory), Processes(self.clock)
        self.names = {job: job for job in ("nightly", "queue")}  # each job's task
        self.tasks = {name: configs.random_task(self.random, name) for name in self.names}
        self.config, self._reloading = configs.config_of(self.tasks), None
        self.faults, self.ledger, self.worker = Faults(self), Oracle(self), Worker(self)
        self.daemon = Daemon(self, path)
        self.probe, self.perform, self.look_at_processes = self.worker.probe, self.worker.perform, self.worker.look

    def play(self):
        """Raises `BrokenPromiseError`."""
        self.note(f"faults: {self.faults.kinds}; tasks: {self.tasks}")
        try:
            with self.worker.installed():
                self.daemon.start()
                self.clock.spawn(self._nights())
                self.clock.spawn(self._queue())
                self.clock.spawn(self._people())
                self.clock.run(_DAYS * DAY)
                self.faults.kinds = []
                while self.daemon.store is None or not all(turn.over for turn in self.turns):
                    self.clock.run(1)
                self.clock.run(20)
                self.ledger.close_the_books()
        finally:
            if self.daemon.store:
                self.daemon.store.close()

    def note(self, text):
        self.story.append(f"{self.clock.true:7.2f}  {text}")

    def turns_of(self, run):
        return [turn for turn in self.turns if turn.run == run]

    def begin(self, run, job, directory, fate, **more):
        if self.clock.true < _DAYS * DAY and all(turn.over for turn in self.turns_of(run)):
            self.turns.append(turn := Turn(self, run, self.names[job], directory, fate, **more))
            turn.job = job
            self.note(f"{turn.name} begins in {directory}: {fate}")
            self.counts["turns"] += 1
            self.clock.spawn(turn.live())

    def _nights(self):
        yield 1
        for night in range(_DAYS):
            run = "nightly" if self.random.random() < 0.7 else f"night{night}"
            self.begin(run, "nightly", "/srv/nightly", self.random.choice(FATES))
            yield DAY

    def _queue(self):
        fates = self.random.choice([FATES, FATES, FATES, ("lies", "lies", "lies", "honest")])
        while self.clock.true < _DAYS * DAY:
            yield self.random.uniform(1, 14)
            directory = f"/srv/queue/{self.random.choice('aab')}"
            busy = any(turn.directory == directory and not turn.over for turn in self.turns)
            if self.faults.strikes("outage", 0.08):
                for number in range(configs.OUTAGE_RUNS):
                    self.begin(f"q{len(self.turns)}", "queue", f"/srv/queue/{number}", "outage")
            elif not busy or self.faults.strikes("overlap", 1):
                self.begin(f"q{len(self.turns)}", "queue", directory, self.random.choice(fates))

    def _people(self):
        random = self.random
        while True:
            yield random.uniform(0.5, 3)
            if self.faults.strikes("stranger", 0.8):
                pid = self.processes.start(stranger := object())
                self.clock.after(random.uniform(5, 40), partial(self.processes.end, pid, stranger))
            failed = [turn for turn in self.turns if turn.over and not turn.healthy]
            if failed and self.faults.strikes("fix by hand", 0.04):
                self.note(f"someone fixes {(turn := failed[-1]).name}")
                turn.deliver(PERSON)
            if (rename := self.faults.strikes("rename", 0.03)) or self.faults.strikes("reload", 0.1):
                self._reload(random.choice(sorted(self.names)), rename)

    def _reload(self, job, rename):
        if self._reloading == self.daemon.life:  # the daemon does one at a time
            return
        self._reloading, tasks = self.daemon.life, dict(self.tasks)
        name = self.names[job] + "+" * rename
        tasks[name] = configs.edited(self.random, tasks.pop(self.names[job]))
        config = configs.config_of(tasks)

        def taken(_):
            self.note(f"reloaded {name}: {tasks[name]['outcome']}")
            self.tasks, self.config, self.names[job], self._reloading = tasks, config, name, None
            self.ledger.reloaded(job)

        self.daemon.insist(lambda engine: engine.reconfigure(config), self.daemon.life, committed=taken)

    def act(self, run, command):
        turn = self.ledger.acted(run, command[0])
        if command[0] == "kill":
            victim = self.processes.owner_of(int(command[1]))
            self.ledger.check(victim in (turn, None), "healthy_left_alone", f"a stranger was killed for {turn.name}")
            turn.die()
        elif command[0] == "retry" and self.random.random() < 0.5:
            turn.deliver()
        elif command[0] == "restart":  # as by systemd: the job does not know that it is a retry
            fate = self.random.choice(["honest", "errs", "errs"])
            self.clock.after(2.5, partial(self.begin, run, turn.job, turn.directory, fate, restart_of=turn))

    def started(self):
        self.note("watchd starts")
        self.ledger.started()
        self.worker.start()

    def wake_channels(self, owners):
        pass
