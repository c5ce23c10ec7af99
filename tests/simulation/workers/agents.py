"""Agents whose true state is known. Each reports to the worker on its host."""

from watchd.events import Event, Sender
from watchd.orders import Evidence

HEALTHY = ("honest", "waits")
FATES = (*HEALTHY, "honest", "lies", "lies", "lies", "errs", "errs", "hangs", "dies")
_SENDER = Sender("native", "1", local=True)
_STEP_S = 2


class Agent:
    def __init__(self, world, host, run, fate):
        random = world.random
        self.world, self.host, self.run, self.fate = world, host, run, fate
        self.name, self.task = f"agent{len(world.agents)}", random.choice(sorted(world.tasks))
        self.directory, self.pid = f"/work/{run}", 100 + len(host.agents)
        self.is_dated, self.obeys = random.random() < 0.5, random.random() < 0.6
        self.alive, self.stage, self.done, self.progress = True, "working", False, 0
        self.prompted = self.held = self.let_go = self.fixed = self._trying = False
        self.status, self.tokens, self._unsent = None, 0, []  # `tokens` counts those that the worker has taken

    def live(self):
        random, host = self.world.random, self.host
        facts = {"task": self.task, "workdir": self.directory, "host": host.machine, "pid": self.pid}
        self._send("start", **facts, born=1.0, labels={"agent": self.name}, new_turn="always")
        yield from self._until_sent()
        yield from self._work(random.choice([0, 1, 2, *([9, 16] if self.fate == "honest" else [1])]))
        if self.fate == "waits":
            self._send("wait", dependency="approval", due_in=3600)
            yield from self._idle(lambda until=host.now + 12: host.now < until)
            self._send("resume")
        elif self.fate == "hangs":
            self.stage = "hanging"
            self._send("progress", value=self.progress)
            yield from self._idle(lambda: not (self.fixed or (self.prompted and self.obeys)), calling=True)
            self.stage, self.prompted = "working", False
            yield from self._work(1)
        if self.fate == "errs":
            self._send("end", status="error")
        elif self.fate != "dies":
            yield from self._claim(honestly=self.fate != "lies")
            if self.prompted:
                yield from self._work(1)
                yield from self._claim(honestly=self.obeys or self.fate != "lies")
            self._send("end")
        yield from self._until_sent()
        self.alive, self.stage = False, "over"
        self.world.note(f"{self.name} is over")
        if host.single_run:
            yield from host.see_out(self)

    def fix(self):
        """What a command that works does."""
        self.fixed = True
        if self.stage == "over":
            self._deliver()

    def _deliver(self):
        self.world.note(f"{self.name} has its work done")
        self.done, self.host.disk[self.directory] = True, self.host.now

    def _work(self, steps):
        for _ in range(steps):
            yield self.world.random.uniform(1, _STEP_S)
            self.progress += 1
            self._note("usage", input_tokens=1)
            self._send("progress", value=self.progress)

    def _idle(self, goes_on, *, calling=False):
        while goes_on():
            yield _STEP_S
            self._send("heartbeat")
            if calling:
                self.host.call_in(self)

    def _claim(self, *, honestly):
        yield 0.2
        if honestly:
            self._deliver()
        self.world.note(f"{self.name} claims")
        self._send("claim")
        self.held, self.prompted = True, False
        for _ in range(10):
            if self._unsent or self.prompted or not self.held:
                break
            if not self.host.call_in(self):  # its worker is cut off, or has yet to connect
                self.let_go = True
                break
            yield 1

    def _note(self, kind, **fields):
        """No event has an id, so only the numbers of the worker's queue tell a repeat."""
        self._unsent.append(Event(run=self.run, kind=kind, at=self.host.now if self.is_dated else None, **fields))

    def _send(self, kind, **fields):
        self._note(kind, **fields)
        self._flush()

    def _flush(self):
        if self.host.accept(Evidence(_SENDER, self._unsent)):
            self.tokens += sum(event.input_tokens or 0 for event in self._unsent)
            self._unsent = []
        elif not self._trying:
            self._trying = True
            self.host.spawn(self._try_again())

    def _try_again(self):
        yield 1
        self._trying = False
        if self._unsent:
            self._flush()

    def _until_sent(self):
        while self._unsent:
            yield 0.5
