"""Feeds the engine from the event loop. Jobs that arrive during one commit share the next; reads go in between."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import structlog

from watchd.engine.engine import Effects, Engine
from watchd.errors import RefusedError, StoreError, UnavailableError

T = TypeVar("T")
log = structlog.get_logger()

_MAX_WAITING = 10_000


class JobQueue:
    def __init__(self, engine: Engine, clock: Callable[[], float], perform: Callable[[Effects], None]) -> None:
        self._engine, self._clock, self._perform = engine, clock, perform
        self._thread = ThreadPoolExecutor(1, "engine")
        self._waiting: list[tuple[Callable[[Engine], Any], asyncio.Future[Any]]] = []
        self._draining: asyncio.Task[None] | None = None
        self.trouble: str | None = None  # why the latest transaction failed, in words for anyone who asks
        self._logged: str | None = None
        self._closed = False
        self._reading = asyncio.Lock()  # so that a commit waits for one read at most

    async def do(self, job: Callable[[Engine], T]) -> T:
        """Returns once the job is committed."""
        self._refuse_if_closed()
        if len(self._waiting) >= _MAX_WAITING:
            raise UnavailableError("watchd is overloaded")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def read(self, query: Callable[[Engine], T]) -> T:
        async with self._reading:
            if not self._engine.loaded:
                await self.do(lambda _: None)
            self._refuse_if_closed()
            try:
                return await asyncio.wrap_future(self._thread.submit(self._engine.read, query))
            except StoreError as error:
                log.error("read_failed", why=str(error))
                raise UnavailableError(f"watchd cannot read: {_cause(error)}") from None

    async def insist(self, job: Callable[[Engine], T]) -> T:
        """For a fact that must not be lost, such as an action's result."""
        while True:
            try:
                return await self.do(job)
            except UnavailableError:
                await asyncio.sleep(1)

    def _refuse_if_closed(self) -> None:
        """The last commit may order a probe, whose result then comes too late. The next start orders it again."""
        if self._closed:
            raise UnavailableError("watchd is stopping")

    async def close(self) -> None:
        self._closed = True
        if self._draining:
            await self._draining
        self._thread.shutdown()

    async def _drain(self) -> None:
        while self._waiting:
            group, self._waiting = [each for each in self._waiting if not each[1].cancelled()], []
            results = await self._commit([job for job, _ in group])
            for (_, future), result in zip(group, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, RefusedError | UnavailableError):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    async def _commit(self, jobs: list[Callable[[Engine], Any]]) -> list[Any]:
        try:
            committing = self._thread.submit(lambda: self._engine.transact(self._clock(), jobs))
            results, effects = await asyncio.wrap_future(committing)
        except Exception as error:
            known = error if isinstance(error, StoreError) else None
            why = str(known or f"internal error: {type(error).__name__}")
            if why != self._logged:
                log.error("transaction_failed", why=why, exc_info=not known)
            self._logged, self.trouble = why, f"watchd cannot commit: {_cause(known)}"
            return [UnavailableError(self.trouble) for _ in jobs]
        if self.trouble:
            log.info("committing_again")
        self.trouble = self._logged = None
        self._perform(effects)
        return results


def _cause(error: StoreError | None) -> str:
    return f"its database {error.fault}" if error and error.fault else "its log says why"
