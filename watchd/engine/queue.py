"""Feeds the engine from the event loop. Jobs that arrive during one commit share the next; reads go in between.

A job is urgent unless it is `bulk`: one bounded slice of something large, such as a request, a backlog or a sweep.
The two kinds never share a transaction. Urgent jobs go first, but not for so long that bulk work stands still.
"""

import asyncio
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

import structlog

from watchd.engine.engine import Effects, Engine
from watchd.errors import BusyError, RefusedError, StoreError, UnavailableError

T = TypeVar("T")
log = structlog.get_logger()


class _Waiting(NamedTuple):
    job: Callable[[Engine], Any]
    runs: Sequence[str]
    future: asyncio.Future[Any]


_MAX_WAITING = 10_000  # of each kind
_URGENT_PER_COMMIT, _BULK_PER_COMMIT = 256, 4
_OVERTAKEN_S = 0.04  # for how long bulk work lets urgent jobs go first
_FOLLOW_UP_S = 0.005  # a hook is several jobs in a row, and would otherwise wait for a slice before each
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _BUSY_S = 0.002, 0.1, 10  # for a job that meets another node's lock
_OVERDUE_S = 0.5  # after that it waits for the lock, or a busy node would always take it again first
_PUT_OFF = object()


class JobQueue:
    def __init__(self, engine: Engine, clock: Callable[[], float], perform: Callable[[Effects], None]) -> None:
        self._engine, self._clock, self._perform = engine, clock, perform
        self._thread = ThreadPoolExecutor(1, "engine")
        self._urgent: deque[_Waiting] = deque()
        self._bulk: deque[_Waiting] = deque()
        self._overdue: object = None  # the one job that may wait for a lock, as all others wait with it
        self._urgent_at = 0.0  # when urgent jobs were last served
        self._draining: asyncio.Task[None] | None = None
        self.trouble: str | None = None  # why the latest transaction failed, in words for anyone who asks
        self._logged: str | None = None
        self._closed = False
        self._reading = asyncio.Lock()  # so that a commit waits for one read at most

    async def do(self, job: Callable[[Engine], T], *, bulk: bool = False, runs: Sequence[str] = ()) -> T:
        """Returns once the job is committed. It may be run more than once, and only its last run counts.

        `runs` are some that it will need. Those of all the jobs in a commit are got in one query.
        """
        clock, pause = asyncio.get_running_loop().time, _FIRST_PAUSE_S
        began, waiting = clock(), partial(Engine.wait_and_do, job=job)
        try:
            while True:
                try:
                    attempt = waiting if self._overdue is waiting else job
                    return await self._submit(attempt, runs, self._bulk if bulk else self._urgent)
                except BusyError:
                    if clock() - began >= _BUSY_S:
                        raise
                if clock() - began >= _OVERDUE_S:
                    self._overdue = self._overdue or waiting
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE_S)
        finally:
            if self._overdue is waiting:
                self._overdue = None

    def _submit(self, job: Callable[[Engine], T], runs: Sequence[str], waiting: deque[_Waiting]) -> asyncio.Future[T]:
        self._refuse_if_closed()
        if len(waiting) >= _MAX_WAITING:
            raise UnavailableError("watchd is overloaded")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        waiting.append(_Waiting(job, runs, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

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

    async def insist(self, job: Callable[[Engine], T], *, bulk: bool = False) -> T:
        """For a fact that must not be lost, such as an action's result."""
        while True:
            try:
                return await self.do(job, bulk=bulk)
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
        bulk_by = None
        while self._urgent or self._bulk:
            now = time.monotonic()
            bulk_by = bulk_by or (now + _OVERTAKEN_S if self._bulk else None)
            may_overtake = bulk_by is None or now <= bulk_by
            if self._urgent and may_overtake:
                await self._serve(_take(self._urgent, _URGENT_PER_COMMIT))
                self._urgent_at = time.monotonic()
            elif may_overtake and now < self._urgent_at + _FOLLOW_UP_S:
                await asyncio.sleep(_FOLLOW_UP_S / 5)
            else:
                await self._serve(_take(self._bulk, _BULK_PER_COMMIT), bulk=True)
                bulk_by = None

    async def _serve(self, group: list[_Waiting], *, bulk: bool = False) -> None:
        jobs = [partial(self._unless_urgent, it.job) if bulk and i else it.job for i, it in enumerate(group)]
        # Not while a job may wait for a lock, as it would keep the others' runs from the other nodes meanwhile.
        if len(group) > 1 and self._overdue is None and (runs := [name for it in group for name in it.runs]):
            jobs[0] = partial(_after_getting, runs, jobs[0])
        done = list(zip(group, await self._commit(jobs) if jobs else [], strict=True))
        self._bulk.extendleft(waiting for waiting, result in reversed(done) if result is _PUT_OFF)
        for (_, _, future), result in done:
            if future.cancelled() or result is _PUT_OFF:
                continue
            if isinstance(result, RefusedError | UnavailableError):
                future.set_exception(result)
            else:
                future.set_result(result)

    def _unless_urgent(self, job: Callable[[Engine], Any], engine: Engine) -> Any:
        """On the engine's thread: a bulk job shares a commit only while that keeps no urgent job waiting."""
        engine.judge_marked()  # which is most of the earlier jobs' work
        return _PUT_OFF if self._urgent else job(engine)

    async def _commit(self, jobs: list[Callable[[Engine], Any]]) -> list[Any]:
        try:
            committing = self._thread.submit(lambda: self._engine.transact(self._clock(), jobs))
            results, effects = await asyncio.wrap_future(committing)
        except BusyError as busy:  # one at a time, so that only the job that meets the lock has to wait
            return [busy] if len(jobs) == 1 else [(await self._commit([job]))[0] for job in jobs]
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


def _take(waiting: deque[_Waiting], most: int) -> list[_Waiting]:
    taken = [waiting.popleft() for _ in range(min(most, len(waiting)))]
    return [each for each in taken if not each.future.cancelled()]


def _after_getting(runs: Sequence[str], job: Callable[[Engine], T], engine: Engine) -> T:
    engine.runs.take_free(runs)
    return job(engine)


def _cause(error: StoreError | None) -> str:
    return f"its database {error.fault}" if error and error.fault else "its log says why"
