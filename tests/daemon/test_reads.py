"""A read is no job of a transaction, so it can harm nothing but itself."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from watchd.engine import ingest, queries
from watchd.engine.queue import JobQueue
from watchd.errors import UnavailableError
from watchd.events import Event
from watchd.orders import Evidence


def test_an_error_in_a_read_fails_that_read_alone(timeline):
    t = timeline()
    t.send("heartbeat")
    in_memory, t.now = t.open_runs["r1"], t.now + 1
    evidence = Evidence(t.adapters["native"].sender(local=True), [Event(run="r2", kind="heartbeat")])

    async def together():
        queue = JobQueue(t.engine, lambda: t.now, lambda _: None)
        asked = (
            queue.read(lambda _: {}["bug"]),
            queue.do(partial(ingest.take, result=evidence)),
            queue.read(queries.status),
        )
        answers = await asyncio.gather(*asked, return_exceptions=True)
        await queue.close()
        return *answers, queue.trouble

    error, stored, status, trouble = asyncio.run(together())
    assert isinstance(error, KeyError) and (stored, status["states"], trouble) == ((1, 0), {"starting": 2}, None)
    assert t.open_runs["r1"] is in_memory and t.engine.downtime.periods == []


def test_a_read_takes_no_write_lock(timeline, tmp_path):
    t = timeline()
    t.send("heartbeat")
    with closing(sqlite3.connect(tmp_path / "watchd.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert t.state() == "starting"


def test_a_runs_page_has_fresh_ages_between_its_judgements(timeline):
    t = timeline("every: 1m")
    t.send("tool", name="edit")
    t.wait("20s")
    assert (t.view()["window"]["since_progress_s"], t.open_runs["r1"].window.since_progress_s) == (20, 0)


@pytest.mark.parametrize("ask", [JobQueue.do, JobQueue.read])
def test_what_comes_after_the_stop_is_refused_and_is_no_failed_commit(timeline, ask):
    t = timeline()

    async def too_late():
        queue = JobQueue(t.engine, lambda: t.now, lambda _: None)
        await queue.close()
        with pytest.raises(UnavailableError, match="watchd is stopping"):
            await ask(queue, queries.status)
        return queue.trouble

    assert asyncio.run(too_late()) is None
