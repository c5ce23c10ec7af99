"""What a worker says when something other than a working daemon answers it."""

import asyncio
import time
from contextlib import closing

import pytest

from tests.live import Receiver
from watchd import wire
from watchd.config.load import load_config
from watchd.link import service
from watchd.link.daemon_client import DaemonClient, LinkError
from watchd.link.service import LinkedWorker
from watchd.store.journal import Journal
from watchd.system.httpclient import Http
from watchd.web.intake import HttpIntake


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (200, "is not watchd"),
        (404, "is not watchd"),
        (301, "redirects: correct WATCHD_URL"),
        (413, "must allow bodies of 8 MiB"),
        (502, "gets no answer from it"),
    ],
)
def test_a_proxys_answer_is_explained_and_waited_out(status, said):
    async def ask(url):
        try:
            await DaemonClient(url, "token", http := Http()).ask("hello", wire.Welcome(0), wire.Welcome, 30)
        finally:
            await http.close()

    with closing(Receiver()) as proxy:
        proxy.status = status
        with pytest.raises(LinkError, match=said) as raised:
            asyncio.run(ask(proxy.url))
    assert not raised.value.lasting


@pytest.fixture
def with_worker(tmp_path, monkeypatch):
    """`answer` stands in for the daemon after the hello."""
    monkeypatch.setattr(service, "_RETRY_S", 0.01)

    def run(answer, scenario):
        async def ask(_, route, message, *__):
            await asyncio.sleep(0.001)
            return wire.Welcome(time.time()) if route == "hello" else await answer(message)

        async def main():
            with closing(Journal(tmp_path / "worker.db")) as journal:
                linked = LinkedWorker(load_config(None), journal, "http://127.0.0.1", "token")
                await linked.greet()
                async with asyncio.timeout(30), linked.running(HttpIntake(linked)):
                    return await scenario(linked)

        monkeypatch.setattr(DaemonClient, "ask", ask)
        return asyncio.run(main())

    return run


async def until(condition):
    while not (value := condition()):  # noqa: ASYNC110
        await asyncio.sleep(0.001)
    return value


def test_polls_that_never_reach_the_node_that_was_greeted_are_explained(with_worker):
    async def unknown(_):
        raise LinkError("say hello first", wire.UNKNOWN_WORKER)

    assert "keep each worker on one node" in with_worker(unknown, lambda linked: until(lambda: linked.trouble))


def test_an_internal_error_is_shown_and_ends_no_loop(with_worker):
    broken = [True]

    async def answer(message):
        if broken:
            raise KeyError
        return wire.Orders(time.time(), 1) if isinstance(message, wire.Poll) else wire.Receipt(time.time())

    async def scenario(linked):
        trouble = await until(lambda: linked.trouble)
        broken.clear()
        await until(lambda: not linked.trouble)
        return trouble

    assert with_worker(answer, scenario) == "internal error: KeyError"


def test_more_statuses_than_one_report_takes_are_all_answered(with_worker):
    async def answer(message):
        if isinstance(message, wire.Poll):
            return wire.Orders(time.time(), 1)
        assert len(message.ask) <= 10
        statuses = {run: wire.RunStatus("working", run, False, False, None, []) for run in message.ask}
        return wire.Receipt(time.time(), statuses=statuses)

    runs = [f"r{number}" for number in range(25)]
    found = with_worker(answer, lambda linked: asyncio.gather(*map(linked.status, runs)))
    assert [status.summary for status in found] == runs


def test_a_stopping_agent_is_let_go_if_its_question_is_stuck_behind_a_slow_report(with_worker, monkeypatch):
    monkeypatch.setattr(service, "_REQUEST_S", 0.2)
    monkeypatch.setattr(service, "_ANSWER_S", 0.01)
    reports, arrived = [], asyncio.Event()

    async def answer(message):
        if isinstance(message, wire.Poll):
            return wire.Orders(time.time(), 1)
        reports.append(message)
        await arrived.wait()
        return wire.Receipt(time.time())

    async def scenario(linked):
        await linked.worker.collect(["other"], wait_s=0)
        await until(lambda: reports)
        answer = await linked.worker.collect(["r1"], wait_s=60)
        arrived.set()
        return answer

    assert with_worker(answer, scenario) == ([], False)
