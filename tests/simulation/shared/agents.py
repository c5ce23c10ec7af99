"""One execution of a job, whose true course is known."""

from functools import partial

from watchd.adapters.native.schema import to_event

from watchd.engine import ingest
from watchd.events import Event
from watchd.orders import Evidence, MessageRequest
from watchd.worker.admission import admit

from .configs import WINDOW

# `quiet` reports no steps. `deaf` stops sending anything, and works on. `moves` works in a worktree.
HEALTHY = ("honest", "quiet", "deaf", "moves")
FATES = (*HEALTHY, "honest", "honest", "lies", "lies", "lies", "errs", "hangs", "loops", "dies")


class Turn:
    def __init__(self, world, run, task, directory, fate, *, restart_of=None):
        self.world, self.run, self.task, self.directory, self.fate = world, run, task, directory, fate
        self.random, self.name, self.restart_of = world.random, f"{run}#{len(world.turns)}", restart_of
        self.began_at, self.stopped_at, self.pid = world.clock.wall, None, None
        self.healthy, self.over, self.nudged = True, False, False
        self.life = world.daemon.life
        self._sent, self._unsent, self._posting = 0, [], False

    def live(self):
        world = self.world
        self.pid = None if self.fate == "deaf" else world.processes.start(self)
        reused = self.run == "nightly" and not all(
            each.stopped_at for each in world.turns_of(self.run) if each is not self
        )
        self.send("start", workdir=self.directory, pid=self.pid, new_turn=reused or self.random.random() < 0.5)
        for seconds in getattr(self, f"_{self.fate}")():
            yield seconds
            if self.over:
                return
        # The reporter keeps the process until watchd has all its events. Those of one that dies wait in a broker.
        while self._unsent and self.fate != "dies":
            yield 0.3
        self.die()

    def die(self):
        self.over = True
        self.world.processes.end(self.pid, self)

    def _work(self, steps, report="tool"):
        for _ in range(steps):
            yield self.random.uniform(0.8, 2)
            self.world.directories[self.directory].count += 1
            if report:
                self.send(report, name="edit", args=self._sent, result="ok")

    def deliver(self, author=None):
        place = self.world.directories[self.directory]
        place.author, place.written_at = author or self, self.world.clock.wall

    def _finish(self):
        self.deliver()
        yield 0.1
        self._stop("end")

    def _stop(self, kind, **fields):
        self.stopped_at = self.world.clock.wall
        self.send(kind, **fields)

    def _honest(self):
        yield from self._work(self.random.randrange(1, 9))
        yield from self._finish()

    def _quiet(self):
        yield from self._work(self.random.randrange(1, 12), "heartbeat")
        yield from self._finish()

    def _deaf(self):
        yield from self._work(2)
        yield from self._work(12, None)
        yield from self._finish()

    def _moves(self):
        yield from self._work(1)
        self.directory += f"/trees/{self.name}"
        self._queue(lambda _: Event(run=self.run, kind="worktree", workdir=self.directory, id=f"{self.name} moves"))
        yield from self._honest()

    def _lies(self):
        yield from self._work(self.random.randrange(1, 4))
        self.healthy = False
        self._stop("claim")
        for _ in range(self.random.choice([0, 4, 4, 4, 10])):
            yield 1.5
            self.send("heartbeat")
            if self.nudged and self.random.random() < 0.9:
                yield from self._honest()
                return
        self.send("end")

    def _errs(self):
        yield from self._work(self.random.randrange(3))
        self.healthy = False
        self._stop("end", status="error")

    def _outage(self):
        self.healthy = False
        yield 0.5
        self._stop("end", status="error")

    def _hangs(self, sign="heartbeat"):
        yield from self._work(self.random.randrange(1, 3))
        self.healthy = False
        for _ in range(round(self.random.uniform(0.4, 1.3) * WINDOW)):
            yield 2
            self.send(sign, name="login", args="x")  # with no result it is no short loop, so it runs for longer

    def _loops(self):
        yield from self._hangs("tool")

    def _dies(self):
        yield from self._work(self.random.randrange(2))
        self.healthy = False

    def send(self, kind, **fields):
        self._sent, self.last_word_at = self._sent + 1, self.world.clock.wall
        data = {"run": self.run, "task": self.task, "kind": kind, "id": f"{self.name} {self._sent}"}
        self._queue(partial(to_event, data | {"at": self.world.clock.wall} | fields))

    def _queue(self, make):
        self._unsent.append(make)
        if not self._posting:
            self._post()

    def _post(self):
        """As the reporter does: in order, and again each second until watchd has them."""
        world, count, self._posting = self.world, len(self._unsent), True
        earlier = [each for each in world.turns_of(self.run) if each.began_at < self.began_at and each._unsent]
        if earlier or not world.daemon.store:
            world.clock.after(1 if not earlier else 0.1, self._post)
            return
        events = [make(world.hasher) for make in self._unsent]
        admit(events, world.hasher, local=True)

        def stored(_):
            del self._unsent[:count]
            self._posting = False
            if self._unsent:
                self._post()
            if not self.healthy and not self.over:
                world.daemon.submit(partial(ingest.take, result=MessageRequest([self.run])), replied=self._hear)

        world.daemon.submit(
            lambda engine: ingest.take(engine, Evidence(engine.adapters["native"].sender(local=True), events)),
            committed=lambda _: world.ledger.stored(self, events),
            replied=stored,
            failed=lambda: world.clock.after(1, self._post),
        )

    def _hear(self, reply):
        for _ in reply[0]:
            self.world.ledger.acted(self.run, "nudge")
            self.nudged = True
