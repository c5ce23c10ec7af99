"""Runs the commands of one task in one directory one at a time, so that they cannot trip over each other's files."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from watchd.orders import RunningProbe, RunningProbes
from watchd.system import processes
from watchd.system.background import Background
from watchd.system.commands import Child, run_probe

AT_ONCE = 16  # of each task, so that one task's slow checks delay no other task
_MARK = "WATCHD_PROBE"
_Place = tuple[str | None, Path]  # a task and a directory


@dataclass(eq=False)
class Command:
    arguments: Sequence[str]
    env: Mapping[str, str]
    seconds: float
    urgent: bool  # a claim waits for it
    for_any_run: bool  # it may be shared, with a run that agrees on all that it reads
    unread: tuple[str, ...] = ()  # how the names begin of the variables that it does not read
    answer: asyncio.Future[tuple[int, Child]] = field(default_factory=asyncio.Future)

    def can_answer(self, other: "Command") -> bool:
        return self.for_any_run and other.for_any_run and self._question == other._question

    @cached_property
    def _question(self) -> object:
        read = {name: value for name, value in self.env.items() if not name.startswith(self.unread)}
        return self.arguments, read, self.unread, self.seconds


class CommandQueue:
    def __init__(self, send: Callable[[RunningProbes], Awaitable[object]] | None = None) -> None:
        self._send = send
        self._waiting: dict[_Place, list[Command]] = {}
        self._running: dict[_Place, RunningProbe] = {}
        self._slots: dict[tuple[str | None, bool], asyncio.Semaphore] = {}
        self._background = Background()

    def adopt(self, left: Iterable[RunningProbe]) -> None:
        """After a crash, a command that still runs keeps its directory until it ends or its time is up."""
        for each in left:
            self._running[place := (each.task, Path(each.directory))] = each
            self._serve(place)

    async def run(self, task: str | None, directory: Path, command: Command) -> tuple[int, Child]:
        """Those that wait together share one execution, which therefore begins after all of them have asked."""
        waiting = self._serve((task, directory))
        if twin := next((each for each in waiting if each.can_answer(command)), None):
            twin.env = dict(twin.env.items() & command.env.items())  # no run is checked with another's values
            twin.urgent, command = twin.urgent or command.urgent, twin
        else:
            waiting.append(command)
        return await asyncio.shield(command.answer)

    async def close(self) -> None:
        await self._background.cancel()

    def _serve(self, place: _Place) -> list[Command]:
        if place not in self._waiting:
            self._waiting[place] = []
            self._background.start(self._work_off(place))
        return self._waiting[place]

    async def _work_off(self, place: _Place) -> None:
        if left := self._running.get(place):
            await processes.end_at_age(_MARK, left.mark, left.timeout_s)
        waiting = self._waiting[place]
        while waiting:
            command = next((each for each in waiting if each.urgent), waiting[0])
            # Claims have slots of their own, so that they do not wait for re-checks in other directories.
            async with self._slots.setdefault((place[0], command.urgent), asyncio.Semaphore(AT_ONCE)):
                waiting.remove(command)
                try:
                    command.answer.set_result(await self._execute(place, command))
                except Exception as error:  # it is raised in those who asked
                    command.answer.set_exception(error)
        del self._waiting[place]
        self._running.pop(place, None)
        await self._report()

    async def _execute(self, place: _Place, command: Command) -> tuple[int, Child]:
        """It is on record before it starts, by a mark, as a crash could come before its pid was stored."""
        self._running[place] = running = RunningProbe(place[0], str(place[1]), secrets.token_hex(8), command.seconds)
        await self._report()
        return await run_probe(command.arguments, place[1], {**command.env, _MARK: running.mark}, command.seconds)

    async def _report(self) -> None:
        if self._send:
            await self._send(RunningProbes(list(self._running.values())))
