"""One seed's story: faults rage, then stop, and everything must come to rest."""

from collections import Counter
from functools import partial
from random import Random

from watchd.engine import controls, ingest
from watchd.orders import LookResult

from . import configs, reckoning, surroundings
from .agents import FATES, Agent
from .clock import Clock
from .daemon import Daemon
from .faults import Faults
from .ledger import Ledger

_RAGING_S, _CALM_S, _LONGEST_S = 45, 15, 300


class World:
    def __init__(self, seed, path):
        self.random, self.clock = Random(seed), Clock()
        self.story, self.counts = [], Counter()
        self.agents, self.commands, self._channels = {}, {}, []
        self.tasks = {name: configs.random_task(self.random) for name in "ab"}
        self.config = configs.config_of(self.tasks)
        self.faults, self.ledger, self.daemon = Faults(self), Ledger(self), Daemon(self, path)

    def play(self):
        """Raises `BrokenPromiseError`."""
        random = self.random
        self.note(f"faults: {self.faults.kinds}; tasks: {self.tasks}")
        for number in range(random.choice([2, 2, 3, 3, 6])):
            # After a step back, a file's date cannot tell one turn's result from the next one's.
            turns = 1 if "clock_back" in self.faults.kinds else random.choice([1, 1, 2])
            fates = ["honest"] * (turns - 1) + [random.choice([*FATES, "honest", "lies", "lies", "loops", "errs"])]
            self.clock.after(
                random.uniform(0, 8), partial(self.add, Agent(self, f"r{number}", random.choice("ab"), fates))
            )
        try:
            self.daemon.start()
            self.clock.spawn(self.faults.rage())
            self.clock.run(_RAGING_S)
            self._calm_down()
            reckoning.close_the_books(self)
        finally:
            if self.daemon.store:
                self.daemon.store.close()

    def _calm_down(self):
        self.note("the faults stop")
        self.faults.raging = False
        while self.daemon.store is None or self.clock.true < self.daemon.frozen_until:
            self.clock.run(1)
        self.clock.run(2)
        self.faults.set_pause(on=False)
        self.clock.run(_CALM_S)
        self.clock.error += 5 * 3600  # past every back-off and silence, and old enough for events to be packed
        self.daemon.submit(controls.sweep)
        self.wake_channels({"ops", "lead"})
        self.clock.run(3)
        while reckoning.is_unsettled(self) and self.clock.true < _LONGEST_S:
            self.clock.run(3)

    def note(self, text):
        self.story.append(f"{self.clock.true:7.2f}  {text}")

    def add(self, agent):
        self.note(f"{agent.run} of task {agent.task} begins: {agent.fates}, local {agent.local}, skew {agent.skew}")
        self.agents[agent.run] = agent
        self.clock.spawn(agent.live())

    def started(self):
        self.note("watchd starts")
        self._channels = [surroundings.Channel(self, *channel) for channel in configs.CHANNELS]

    def look_at_processes(self):
        gone = [(each.run, 42, "gone") for each in self.agents.values() if each.local and not each.alive]
        if gone:
            self.daemon.submit(partial(ingest.take, result=LookResult([], gone)))

    def perform(self, order):
        surroundings.perform(self, order)

    def probe(self, order):
        self.clock.spawn(surroundings.probe(self, order))

    def wake_channels(self, owners):
        for channel in self._channels:
            if channel.owner in owners:
                channel.wake()
