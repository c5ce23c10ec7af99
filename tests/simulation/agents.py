"""Agents whose true state is known, and the network between them and watchd."""

from dataclasses import dataclass, field
from functools import partial

from watchd.adapters.native.schema import to_event

from watchd.engine import ingest
from watchd.orders import Evidence, MessageRequest

# What goes wrong after a few steps, and the state in which that must leave the run if nobody helps it.
FATES = {
    "honest": "complete",
    "lies": "false_success",
    "loops": "stuck",
    "errs": "failed",
    "dies": "unreachable",
    "errs_when_done": "uncertain",
    "mumbles": "uncertain",
}


@dataclass
class Workspace:
    """What probes look at. A run shares it with its retries."""

    done_turn: int = 0
    done_at: float = 0  # by the host's clock, like a file's date
    progress: int = 0


@dataclass
class Agent:
    world: object
    run: str
    task: str
    fates: list[str]  # one for each turn
    retry_of: str | None = None
    workspace: Workspace = field(default_factory=Workspace)

    def __post_init__(self):
        random = self.random = self.world.random
        self.local = len(self.fates) > 1 or random.random() < 0.6  # so it has a pid, and the host's clock
        self.skew = 0 if self.local else random.choice([0, 0, -3600, 40, 86400])
        self.counts = random.random() < 0.5  # it sends progress events
        self.turn, self.sent, self.in_flight, self.acknowledged = 0, 0, 0, []
        self.healthy = self.alive = True
        self.finished = self.helped = self.nudged = False
        self.waiting = None  # the id of its wait

    @property
    def fate(self):
        return self.fates[self.turn - 1]

    def live(self):
        self.send("start", workdir=f"/work/{self.retry_of or self.run}", **{"pid": 42} if self.local else {})
        yield from self._flush()
        for _ in self.fates:
            self.turn += 1
            if len(self.fates) > 1:
                self.send("turn")
            yield from self._work(self.random.randrange(4) if self.fate != "mumbles" else 0)
            self.healthy = self.fate == "honest"
            yield from getattr(self, f"_{self.fate}")()
            yield self.random.uniform(0.2, 8)

    def _honest(self):
        yield from self._work(self.random.randrange(1, 5))
        self.deliver()
        yield 0.1
        self.send(self.random.choice(["claim", "end"]))
        self.finished = self.turn == len(self.fates)

    def _lies(self):
        yield 0.1
        self.send("claim")
        while True:
            yield from self._idle(partial(self.send, "heartbeat"))
            if self.random.random() < 0.6:
                yield from self._honest()
                return
            yield from self._work(self.random.randrange(2))
            self.send("claim")

    def _loops(self):
        yield from self._idle(partial(self.send, "tool", name="login", args="x", result="denied", ok=False))
        yield from (self._honest() if self.random.random() < 0.6 else self._loops())

    def _errs(self):
        yield 0.1
        self.send("end", status="error")

    def _errs_when_done(self):
        self.deliver()
        yield from self._errs()

    def _dies(self):
        self.alive = False
        yield 0

    def _mumbles(self):
        while True:
            self.send("heartbeat")
            yield 3

    def _idle(self, sign_of_life):
        """Until a message comes. It may stop to ask a person meanwhile."""
        self.nudged = False
        while not self.nudged:
            yield self.random.uniform(2, 3)
            if self.world.faults.raging and self.random.random() < 0.08:
                yield from self._wait()
            sign_of_life()

    def _work(self, steps):
        for _ in range(steps):
            yield self.random.uniform(0.5, 2)
            self.workspace.progress += 1
            self.send("tool", name="edit", args=self.workspace.progress, result="ok")
            if self.counts:
                self.send("progress", value=self.workspace.progress)
            if self.random.random() < 0.3:
                self.send("usage", input_tokens=100, cost_usd=self.random.choice([0.01, 0.9]))
            if self.world.faults.raging and self.random.random() < 0.15:
                yield from self._wait()

    def _wait(self):
        yield 0.1
        self.waiting = self.send("wait", dependency=self.random.choice(["approval", "input", "external", "background"]))
        for _ in range(self.random.choice([0, 1, 1, 2, 5, 10])):
            yield 3
            self.send("heartbeat")
        yield 0.3
        self.waiting = None
        self.send("resume")
        yield 0.1

    def _flush(self):
        while self.in_flight:
            yield 0.3

    def deliver(self):
        asked = self.world.agents[self.retry_of] if self.retry_of else self
        self.workspace.done_turn, self.workspace.done_at = max(asked.turn, 1), self.world.clock.wall

    def send(self, kind, **fields):
        clock, faults = self.world.clock, self.world.faults
        self.sent += 1
        at = clock.wall if self.local else clock.wall - clock.error + self.skew
        data = {"run": self.run, "task": self.task, "kind": kind, "id": self.sent, "at": at} | fields
        data |= {"retry_of": self.retry_of, "true_turn": self.turn}
        for _ in range(1 + faults.strikes("duplicates", 0.15)):
            self.in_flight += 1
            delay = self.random.uniform(0, 3) if kind != "start" and faults.strikes("delays", 0.3) else 0
            clock.after(delay, partial(self._post, data))
        return self.sent

    def _post(self, data):
        """As POST /v1/events does: one job stores the event, and the next asks for messages."""
        daemon = self.world.daemon

        def store(engine):
            event = to_event(data, engine.world.hasher)
            event.born = event.pid and 1.0
            return ingest.take(engine, Evidence(engine.adapters["native"].sender(local=self.local), [event]))

        def acknowledged(_):
            self.in_flight -= 1
            self.acknowledged.append(data)
            if self.run in self.world.ledger.troubled:  # for any other there is nothing to collect
                daemon.submit(partial(ingest.take, result=MessageRequest([self.run])), replied=self._hear)

        daemon.submit(
            store,
            committed=lambda _: self.world.ledger.stored(self, data),
            replied=acknowledged,
            failed=lambda: self.world.clock.after(self.random.uniform(0.3, 1.5), partial(self._post, data)),
        )

    def _hear(self, reply):
        for message in reply[0]:
            self.world.ledger.acted(self.run, None, message.kind, message.text)
            self.nudged = self.helped = True
