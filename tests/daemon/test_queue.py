"""The order in which jobs are served, and what shares a transaction."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from watchd.engine import queue as queue_module
from watchd.engine.engine import Effects, Engine
from watchd.engine.queue import JobQueue
from watchd.errors import BusyError


class Recorder:
    """Stands for the engine, and notes what ran in each transaction."""

    def __init__(self):
        self.transactions = []
        self.runs = SimpleNamespace(take_free=lambda names: self.transactions[-1].append(names))

    def judge_marked(self): ...

    def transact(self, _now, jobs):
        self.transactions.append([])
        return [job(self) for job in jobs], Effects()


def job(name, result=None):
    return lambda engine: engine.transactions[-1].append(name) or result


def served(scenario):
    async def main():
        queue = JobQueue(engine, lambda: 0, lambda _: None)
        await scenario(queue)
        await queue.close()

    engine = Recorder()
    asyncio.run(main())
    return engine.transactions


def test_an_urgent_job_overtakes_bulk_work_which_shares_bounded_commits():
    async def scenario(queue):
        await asyncio.gather(*(queue.do(job(i), bulk=True) for i in range(9)), queue.do(job("hook")))

    assert served(scenario) == [["hook"], [0, 1, 2, 3], [4, 5, 6, 7], [8]]


def test_the_runs_of_jobs_that_share_a_commit_are_got_together():
    async def scenario(queue):
        await asyncio.gather(queue.do(job(1), runs=["a"]), queue.do(job(2)), queue.do(job(3), runs=["b", "c"]))

    assert served(scenario) == [[["a", "b", "c"], 1, 2, 3]]


def test_a_hook_that_arrives_during_a_slice_waits_for_that_slice_alone():
    began, arrived = threading.Event(), threading.Event()

    def first(engine):
        began.set()
        arrived.wait(10)
        return job(0, 0)(engine)

    async def scenario(queue):
        slices = asyncio.gather(*(queue.do(each, bulk=True) for each in (first, job(1, 1), job(2, 2))))
        await asyncio.to_thread(began.wait, 10)
        asyncio.get_running_loop().call_soon(arrived.set)
        await queue.do(job("hook"))
        assert await slices == [0, 1, 2]

    assert served(scenario) == [[0], ["hook"], [1, 2]]


def test_nor_does_one_that_arrives_while_the_slice_is_judged_wait_for_the_next(monkeypatch):
    began, arrived = threading.Event(), threading.Event()
    monkeypatch.setattr(Recorder, "judge_marked", lambda _: began.set() or arrived.wait(10))

    async def scenario(queue):
        slices = asyncio.gather(*(queue.do(job(i), bulk=True) for i in range(2)))
        await asyncio.to_thread(began.wait, 10)
        asyncio.get_running_loop().call_soon(arrived.set)
        await asyncio.gather(queue.do(job("hook")), slices)

    assert served(scenario) == [[0], ["hook"], [1]]


def test_a_flood_of_urgent_jobs_goes_in_bounded_commits_and_does_not_starve_bulk_work(monkeypatch):
    monkeypatch.setattr(queue_module, "_OVERTAKEN_S", 0)

    async def scenario(queue):
        await asyncio.gather(queue.do(job("slice"), bulk=True), *(queue.do(job(i)) for i in range(2000)))

    transactions = served(scenario)
    assert transactions.index(["slice"]) == 1 and max(map(len, transactions)) == 256


def test_the_jobs_of_one_hook_are_served_with_no_slice_between_them(monkeypatch):
    monkeypatch.setattr(queue_module, "_FOLLOW_UP_S", 0.2)
    monkeypatch.setattr(queue_module, "_OVERTAKEN_S", 60)

    async def scenario(queue):
        async def hook():
            for name in ("claim", "check", "nudge"):
                await queue.do(job(name))

        await asyncio.gather(queue.do(job("slice"), bulk=True), hook())

    assert served(scenario) == [["claim"], ["check"], ["nudge"], ["slice"]]


@pytest.mark.parametrize("bulk", [False, True])
def test_a_job_that_meets_a_lock_is_run_again_while_others_go_on(bulk):
    answers = iter([BusyError(), BusyError(), "stored"])

    async def scenario(queue):
        locked = asyncio.create_task(queue.do(lambda engine: job("locked", next(answers))(engine), bulk=bulk))
        await asyncio.sleep(0)
        await queue.do(job("other"))
        assert await locked == "stored" and queue.trouble is None

    order = [name for transaction in served(scenario) for name in transaction]
    assert order.count("locked") == 3 and order[-1] == "locked"


def test_a_lock_that_is_never_released_gives_an_error(monkeypatch):
    monkeypatch.setattr(queue_module, "_BUSY_S", 0)

    async def scenario(queue):
        with pytest.raises(BusyError):
            await queue.do(job("locked", BusyError()))

    assert served(scenario) == [["locked"]]


def test_jobs_that_keep_meeting_locks_wait_for_them_one_at_a_time(monkeypatch):
    monkeypatch.setattr(queue_module, "_OVERDUE_S", 0)
    monkeypatch.setattr(Engine, "wait_and_do", lambda engine, **_: job("waits", "done")(engine))

    async def scenario(queue):
        assert await asyncio.gather(*(queue.do(job("tries", BusyError())) for _ in range(5))) == ["done"] * 5

    assert max(each.count("waits") for each in served(scenario)) == 1
