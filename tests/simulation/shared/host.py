"""The host's directories and processes, and a worker that uses the real command queue on them."""

import asyncio
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import psutil

from tests.timeline import START
from watchd.engine import ingest
from watchd.orders import ActionEnded, LookResult, ProbeResult
from watchd.system import processes
from watchd.worker.probes import command_queue
from watchd.worker.probes.command_queue import Command, CommandQueue

BOOT = START - 1000
_CHECK_TIMEOUT_S = 8
PERSON = SimpleNamespace(name="a person")


@dataclass
class Directory:
    author: object = None  # the turn that wrote `out`, or PERSON
    written_at: float = 0
    count: int = 0
    locked: bool = False


class Processes:
    """It stands in for psutil. The lowest free id is handed out, so ids are soon used again."""

    Error, STATUS_ZOMBIE, STATUS_DEAD, STATUS_STOPPED = psutil.Error, "zombie", "dead", "stopped"

    def __init__(self, clock):
        self.clock, self.table, self._free_at = clock, {}, {}

    def start(self, owner):
        free = (
            pid for pid in range(100, 999) if pid not in self.table and self._free_at.get(pid, 0) <= self.clock.true
        )
        self.table[pid := next(free)] = owner, self.clock.wall
        return pid

    def end(self, pid, owner):
        if self.owner_of(pid) is owner:
            del self.table[pid]
            self._free_at[pid] = self.clock.true + 2.5  # no system comes round to an id again sooner

    def owner_of(self, pid):
        return self.table.get(pid, (None,))[0]

    def boot_time(self):
        return BOOT

    def Process(self, pid):  # noqa: N802
        if pid not in self.table:
            raise psutil.NoSuchProcess(pid)
        return SimpleNamespace(create_time=lambda: self.table[pid][1], status=lambda: "running")


class Worker:
    def __init__(self, world):
        self.world, self.loop = world, asyncio.new_event_loop()
        self.queue, self._tasks = None, []

    @contextmanager
    def installed(self):
        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(processes, "psutil", self.world.processes))
            stack.enter_context(mock.patch.object(processes, "end_at_age", self._until_gone))
            stack.enter_context(mock.patch.object(command_queue, "run_probe", self._run_command))
            stack.callback(self.loop.close)
            stack.callback(self.die)
            yield

    def start(self):
        self.die()
        daemon = self.world.daemon

        async def send(result):
            if daemon.store:
                with mock.patch.object(daemon, "_fault", None), daemon.store.transaction():
                    ingest.take(daemon.engine, result)

        async def adopt(left):
            self.queue.adopt(left)

        self.queue = CommandQueue(send)
        with daemon.store.transaction():
            left = ingest.left_running(daemon.engine)
        self._spawn(adopt(left))

    def die(self):
        for task in asyncio.all_tasks(self.loop):
            task.cancel()
        self._run_loop()

    def _spawn(self, work):
        self._tasks.append(self.loop.create_task(work))
        self._run_loop()

    def _run_loop(self):
        while self.loop._ready and not self.loop.is_running():
            self.loop.call_soon(self.loop.stop)
            self.loop.run_forever()
        done, self._tasks = [it for it in self._tasks if it.done()], [it for it in self._tasks if not it.done()]
        for task in done:
            if not task.cancelled():
                task.result()

    async def _sleep(self, seconds):
        woken = self.loop.create_future()
        self.world.clock.after(seconds, lambda: (woken.done() or woken.set_result(None), self._run_loop()))
        await woken

    async def _until_gone(self, variable, mark, seconds):
        while any(owner == mark for owner, _ in self.world.processes.table.values()):
            await self._sleep(0.2)

    async def _run_command(self, arguments, directory, env, seconds):
        """A check that takes a lock file, and fails if it is taken. It outlives a daemon that crashes."""
        world, process = self.world, env["WATCHD_PROBE"]
        place, took = world.directories[str(directory)], world.random.uniform(0.2, world.random.choice([2, 2, 7]))
        if place.locked:
            return 1, None
        place.locked, pid = True, world.processes.start(process)
        world.clock.after(took, lambda: (setattr(place, "locked", False), world.processes.end(pid, process)))
        world.counts["check commands"] += 1
        await self._sleep(took)
        return 0, None

    def look(self):
        engine = self.world.daemon.engine
        if engine.loaded and (watched := ingest.look_order(engine).processes):
            states = [(run, pid, processes.state_of(pid, born)) for run, pid, born in watched]
            self.world.daemon.submit(partial(ingest.take, result=LookResult([], states)))

    def probe(self, order):
        self._spawn(self._probe(order, self.world.daemon.life))

    async def _probe(self, order, life):
        world, seen = self.world, None
        if order.directory is None:
            result = order.answer(None, "there is no working directory")
        elif order.probe == "progress":
            result = order.answer(world.directories[str(order.directory)].count)
        else:
            result, seen = await self._check(order)
        world.daemon.insist(partial(ingest.take, result=result), life, committed=lambda _: world.ledger.saw(seen))

    async def _check(self, order):
        world, place = self.world, self.world.directories[str(order.directory)]
        keys = world.tasks.get(order.task, {})
        kinds = {kind for predicate in keys.get("outcome", []) for kind in predicate}
        passed = place.written_at >= order.since
        seen = world.ledger.checking(order, place.author if passed else None)
        if "command" in kinds:
            command = Command(["check"], {}, _CHECK_TIMEOUT_S, order.urgent, for_any_run=True)
            passed &= (await self.queue.run(order.task, order.directory, command))[0] == 0
        if judged := "judge" in kinds:  # it is the judge that looks at the file
            world.ledger.judged(seen)
            await self._sleep(0.5)
        found = order.answer("pass" if passed else "fail", None if passed else "no out").found
        return ProbeResult(order, replace(found, judged=judged)), seen

    def perform(self, order):
        world, life, status = self.world, self.world.daemon.life, "unknown"
        if order.verb == "start" and order.target and processes.state_of(*order.target) == "gone":
            status = "not_started"
        elif order.verb == "start":
            world.act(order.run, order.work.command)
            status = "done"
        ended = partial(ingest.take, result=ActionEnded(order.run, order.incident, order.verb, status))
        if order.verb in ("start", "adopt"):
            world.clock.after(0.3, partial(world.daemon.insist, ended, life))
