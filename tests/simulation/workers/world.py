"""One seed's story: workers and the daemon talk through faults, which then stop, and everything must come to rest."""

from collections import Counter
from functools import partial
from random import Random

from structlog.testing import capture_logs

from watchd.engine import controls
from watchd.errors import RefusedError
from watchd.privacy.redactor import Redactor

from ..clock import Clock
from ..daemon import Daemon
from . import configs
from .agents import FATES, Agent
from .faults import Faults
from .host import Host
from .network import Network
from .oracle import Oracle

_RAGING_S, _LONGEST_S = 30, 200


class WorkersWorld:
    perform = probe = None  # the daemon's own host has no runs

    def __init__(self, seed, path):
        self.random, self.clock, self.hasher = Random(seed), Clock(), Redactor(bytes(32))
        self.story, self.counts, self.hosts, self.agents = [], Counter(), [], {}
        self.tasks = {"job": configs.daemon_task(self.random)}
        self.lease_s = self.random.choice([6, 6, 15])
        self.config = configs.config_of(self.tasks, self.lease_s)
        self.faults, self.ledger, self.network = Faults(self), Oracle(self), Network(self)
        self.daemon = Daemon(self, path)

    def play(self):
        """Raises `BrokenPromiseError`."""
        self.note(f"faults: {self.faults.kinds}; lease: {self.lease_s}; tasks: {self.tasks}")
        try:
            with capture_logs() as lines:
                self.daemon.start()
                self._populate()
                self.clock.spawn(self.faults.rage())
                self.clock.run(_RAGING_S)
                self._calm_down()
            skipped = [line for line in lines if line["event"] == "worker_item_skipped"]
            self.ledger.check(not skipped, "counted_once", f"the daemon could not use {skipped}")
            self.ledger.close_the_books()
        finally:
            for host in self.hosts:
                host.journal.close()
            if self.daemon.store:
                self.daemon.store.close()

    def _populate(self):
        """All hosts use the same ids and directories."""
        random, third = self.random, self.random.choice([None, None, None, "lasting", "single", "single"])
        for name, token in [("ann", "team"), ("bob", "team"), *[("cat", "lab")] * (third == "lasting")]:
            host = self._add_host(name, token)
            for run in ("nightly", "fix")[: random.choice([1, 1, 1, 2])]:
                self.clock.after(random.uniform(0, random.choice([4, 4, 20])), partial(self._add_agent, host, run))
        if third == "single":
            self.clock.spawn(self._single_runs())

    def _single_runs(self):
        """The second has the id of the first. It may have its host too, with the file that the first left there."""
        token = self.random.choice(["team", "ci"])
        first = self._add_host("ci", token, single_run=True)
        self._add_agent(first, "nightly")
        while not first.is_over and self.random.random() > 0.05:
            yield 1
        yield self.random.uniform(0.5, 10)
        if self.faults.raging:
            same = first.is_over and self.random.random() < 0.6
            second = self._add_host("ci2", token, single_run=True, after=first if same else None)
            self._add_agent(second, "nightly")

    def _add_host(self, name, token, **how):
        self.hosts.append(host := Host(self, name, token, **how))
        self.note(f"{name} has the token {token} and {host.tasks}")
        host.start()
        return host

    def _add_agent(self, host, run):
        agent = Agent(self, host, run, self.random.choice(FATES))
        self.agents[agent.name] = host.agents[run] = agent
        self.note(f"{agent.name} begins as {run} on {host.name}, and {agent.fate}")
        self.counts["agents"] += 1
        host.spawn(agent.live())

    def _calm_down(self):
        self.note("the faults stop")
        self.faults.raging = False
        while self.daemon.store is None or self.clock.true < self.daemon.frozen_until:
            self.clock.run(1)
        self.clock.run(1)
        self.faults.set_pause(on=False)
        self.clock.run(2)
        while any(self.ledger.unsettled()) and self.clock.true < _LONGEST_S:
            self.clock.run(1)

    def note(self, text):
        self.story.append(f"{self.clock.true:7.2f}  {text}")

    def run_named(self, name):
        return self.daemon.engine.read(lambda engine: engine.find(name))

    def ask_an_operator(self, request):
        """Who may be too late, or never answer."""
        delay, approve = self.random.choice([0.5, 1, 1, 2, 4, 8, 12, 1000]), self.random.random() < 0.85
        decide = partial(
            self.daemon.submit,
            partial(controls.decide, name=request["id"], approve=approve, by="oncall"),
            committed=lambda result: isinstance(result, RefusedError) or self.ledger.decided(request, approve),
        )
        self.clock.after(delay, decide)
        self.faults.around_an_action(request["agent"].host, min(delay, 10) + 4)

    # What the daemon's shell calls

    def started(self):
        self.note("watchd starts")
        self.ledger.started()
        self.network.wake()

    def look_at_processes(self):
        pass

    def wake_channels(self, _owners):
        self.network.wake(self.daemon.engine.effects.workers)
