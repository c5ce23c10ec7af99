"""What watchd's effects meet: probes, commands, channels, and the operators who read their notices."""

from functools import partial

from watchd.engine import controls, ingest
from watchd.errors import RefusedError
from watchd.notify.backlog import Attempt, next_attempt
from watchd.notify.errors import UndeliveredError
from watchd.orders import ActionEnded

from .agents import Agent


def probe(world, order):
    """It never lies, but it may fail, or take long to say what it saw."""
    life, agent, faults = world.daemon.life, world.agents[order.run], world.faults
    workspace = agent.workspace
    broken = faults.strikes("failing_probes", 0.15)
    if order.probe == "outcome":
        # A file's date can be compared only with that of a run on this host.
        fresh = workspace.done_turn and (not agent.local or workspace.done_at >= order.since)
        status, seen = "error" if broken else "pass" if fresh else "fail", workspace.done_turn * bool(fresh)
        result = order.answer(status, None if status == "pass" else "no out")
    else:
        value, error = (None, "git failed") if broken else (workspace.progress, None)
        result, seen = order.answer(value, error), value
    yield world.random.uniform(2, 9) if faults.strikes("failing_probes", 0.15) else 0
    world.daemon.insist(
        partial(ingest.take, result=result),
        life,
        committed=lambda _: broken or world.ledger.saw(agent, order.probe, seen),
    )


def _ended(order, status):
    return partial(ingest.take, result=ActionEnded(order.run, order.incident, order.verb, status))


class Command:
    """It outlives the daemon that started it. A request is no different here."""

    def __init__(self, world, order):
        self.world, self.order, self.ending = world, order, None
        self.watchers = [(order, world.daemon.life)]
        work, random = order.work, world.random
        shown = " ".join(work.undo if order.verb == "undo" else work.command or ["POST", work.request.url])
        world.ledger.acted(order.run, order.incident, "undo" if order.verb == "undo" else order.kind, shown)
        effect = "fails" if order.verb == "undo" else random.choice(["fixes", "retries", "retries", "fails", "nothing"])
        world.clock.after(random.choice([0.1, 1, 3, 6, 30]), partial(self._exit, effect))

    def _exit(self, effect):
        world, agent = self.world, self.world.agents[self.order.run]
        if self.ending is None:
            if effect == "fixes":
                agent.deliver()
            if effect == "retries":
                fate = world.random.choice(["honest", "honest", "errs", "lies"])
                world.add(
                    Agent(world, f"{agent.run}-{len(world.agents)}", agent.task, [fate], agent.run, agent.workspace)
                )
            agent.helped |= effect in ("fixes", "retries")
            self.end("failed" if effect == "fails" else "done")

    def end(self, result):
        self.ending = self.ending or result
        watchers, self.watchers = self.watchers, []
        for order, life in watchers:
            result = "unknown" if order.verb == "adopt" else self.ending
            self.world.daemon.insist(_ended(order, result), life)


def perform(world, order):
    command = world.commands.get(order.incident)
    if order.verb in ("start", "undo"):
        world.commands[order.incident] = Command(world, order)
    elif order.verb == "stop" and command:
        command.end("stopped")
    elif order.verb == "adopt" and command and not command.ending:
        command.watchers.append((order, world.daemon.life))
    elif order.verb == "adopt":
        world.daemon.insist(_ended(order, "unknown"), world.daemon.life)


class Channel:
    def __init__(self, world, owner, position):
        self.world, self.owner, self.position, self.life = world, owner, position, world.daemon.life
        self.busy = self.news = False
        self.wake()

    def wake(self):
        self.news = True
        if not self.busy:
            self._ask()

    def _ask(self, **outcome):
        self.busy, self.news = True, False
        job = partial(next_attempt, owner=self.owner, position=self.position, **outcome)
        self.world.daemon.insist(job, self.life, replied=self._take)

    def _take(self, reply):
        world, delivery, channel = self.world, reply, (self.owner, self.position)
        self.busy = False
        if not isinstance(reply, Attempt):
            if self.news or reply is not None:
                world.clock.after(0 if self.news else reply, self.wake)
        elif world.faults.raging and world.clock.true < world.faults.dead_until[channel]:
            self._ask(sent=delivery, failure=UndeliveredError("HTTP 500"))
        else:
            world.ledger.heard(channel, delivery.notice)
            if delivery.notice.type == "approval.requested":
                _answer(world, delivery.notice.data["approval"])
            self._ask(sent=delivery)


def _answer(world, approval):
    """Each channel has its reader. Some are too late, some never answer, and some answer in the same instant."""
    random = world.random
    world.faults.after_approval_request(world.agents[approval["run"]].task)
    delay = random.choice([0.5, 1, 2, 3, 5, 7, 9, 1000])

    def decide(approve):
        world.daemon.submit(
            partial(controls.decide, name=approval["id"], approve=approve, by="oncall"),
            committed=lambda result: isinstance(result, RefusedError) or world.ledger.decided(approval, approve),
        )

    for _ in range(1 + 2 * world.faults.strikes("racing_approvals", 0.6)):
        world.clock.after(delay, partial(decide, random.random() < 0.8))
