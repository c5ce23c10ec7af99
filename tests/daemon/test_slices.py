"""A large request is stored in bounded slices, counts once, and has no run answered for half of its events."""

import asyncio
import json
import sys
import threading
from dataclasses import replace
from itertools import count

import pytest

from tests.workers.remote import Remote
from watchd import slices
from watchd.adapter import jsonlines
from watchd.engine import controls, from_workers, report_slices
from watchd.engine.vetting import vetted
from watchd.errors import UnavailableError
from watchd.events import Event
from watchd.orders import Evidence, MessageRequest
from watchd.store import retention
from watchd.worker.worker import Worker

RESTARTS = """
mode: recover
outcome: [{file: /out.md}]
recovery: {false_success: {command: [restart], reversible: true}}
"""


def tools(number, runs=3):
    return [Event(run=f"r{i % runs}", kind="tool", name="n", args=str(i), task="job") for i in range(number)]


def claim_then_turn():
    """The first slice ends with the claim."""
    return [*tools(slices.SLICE - 1, 1), Event(run="r0", kind="claim"), Event(run="r0", kind="turn"), *tools(2000, 1)]


def calls(t, runs=3):
    return sum(t.view(f"r{i}")["totals"]["tool_calls"] for i in range(runs))


class Node:
    """A real worker. `after` is called with the number of slices so far, once each is committed."""

    def __init__(self, t, after=lambda _: None, take=None):
        self.sent = []

        async def send(result):
            await asyncio.sleep(0)
            answer = (take or t.report)(result)
            self.sent.append(result)
            after(len(self.sent))
            return answer

        self.worker = Worker(t.config, t.store.key, send, None)

    async def accept(self, events):
        return await self.worker.accept(self.worker.adapters["native"], events, local=True)

    def post(self, events):
        return asyncio.run(self.accept(events))


def fail_at(number):
    def after(sent):
        if sent == number:
            raise UnavailableError("gone")

    return after


@pytest.mark.parametrize("runs", [1, 7, 2000])
def test_slices_are_bounded_and_keep_each_runs_order(timeline, runs):
    node = Node(t := timeline())
    assert node.post(tools(2000, runs)) == 2000
    assert max(len(each.events) for each in node.sent) <= slices.SLICE
    stored = t.do(lambda engine: [int(event.args) for _, event in engine.store.runs.events_of("r0")])
    assert stored == list(range(0, 2000, runs))
    assert t.do(lambda engine: [engine.store.key_values.read(each) for each in ("requests", "backlogs")]) == [{}, {}]


def test_an_sdks_batch_is_one_slice_and_a_hook_is_not_bulk(timeline):
    node = Node(timeline())
    node.post(tools(512 + 3 * 200, runs=200))
    node.post(tools(3))
    assert [slices.is_bulk(each) for each in node.sent] == [True, False]


@pytest.mark.parametrize("failures", [[1], [4], [5, 2], [3, 6]])
def test_a_request_without_ids_that_is_sent_again_after_a_crash_counts_once(timeline, failures):
    t = timeline()
    for number in failures:
        with pytest.raises(UnavailableError):
            Node(t, fail_at(number)).post(tools(2000))
        t.restart()
    assert (Node(t).post(tools(2000)), calls(t)) == (2000, 2000)
    assert (Node(t).post(tools(2000)), calls(t)) == (2000, 4000)


@pytest.mark.parametrize("nodes", [1, 3])
def test_identical_requests_at_once_all_count(timeline, nodes):
    t = timeline()
    senders = [Node(t) for _ in range(nodes)] * (3 // nodes)

    async def together():
        return await asyncio.gather(*(each.accept(tools(3000)) for each in senders))

    assert (asyncio.run(together()), calls(t)) == ([3000] * 3, 9000)


def test_another_request_takes_nothing_over_and_a_mark_that_was_left_is_swept(timeline):
    t = timeline()
    with pytest.raises(UnavailableError):
        Node(t, fail_at(1)).post(tools(2000))
    assert Node(t).post(tools(2001)) == 2001 and calls(t) == 2001 + slices.SLICE
    t.restart(down="2d")
    t.wait("61s")
    t.do(controls.sweep)
    assert t.do(lambda engine: [engine.store.key_values.read(each) for each in ("requests", "backlogs")]) == [{}, {}]


def test_a_claim_at_the_end_of_a_slice_is_not_checked_before_the_next_turn(timeline):
    t = timeline(RESTARTS)
    Node(t, lambda _: t.wait("10s")).post(claim_then_turn())
    assert (t.probed, t.orders, t.told(), t.state("r0")) == ([], [], [], "working")


def test_a_run_whose_request_is_never_sent_again_is_answered_after_a_minute_of_uptime(timeline):
    t = timeline(RESTARTS)
    with pytest.raises(UnavailableError):
        Node(t, fail_at(1)).post(claim_then_turn())
    t.restart(down="2m")
    t.wait("45s")
    assert t.probed == []
    t.wait("2m")
    assert t.state("r0") == "false_success"


def test_the_runs_of_a_large_request_are_asked_about_in_slices_and_no_nudge_is_lost(timeline):
    answers = iter([(["nudge"], False), ([], False)])

    def take(_):
        if answer := next(answers, None):
            return answer
        raise UnavailableError("gone")

    node = Node(timeline(), take=take)
    assert asyncio.run(node.worker.collect([f"r{i}" for i in range(1000)], wait_s=0)) == (["nudge"], False)
    assert [(type(each), len(each.runs)) for each in node.sent] == [(MessageRequest, slices.SLICE)] * 2


def test_a_request_that_is_sent_to_a_worker_again_counts_once(timeline):
    remote = Remote(t := timeline(), "")

    def take(result):
        remote.session.put(result, remote.now)
        return len(result.events), 0

    with pytest.raises(UnavailableError):
        Node(t, fail_at(3), take).post(tools(2000))
    Node(t, take=take).post(tools(2000))
    remote.report()
    assert calls(t) == 2000


def test_a_workers_backlog_goes_in_slices_that_count_once_and_leave_no_run_half_answered(timeline):
    remote = Remote(t := timeline(RESTARTS), RESTARTS)
    sender, events = remote.adapters["native"].sender(local=True), claim_then_turn()
    for some in (events[: slices.SLICE], events[slices.SLICE :], *([each] for each in tools(300, 1))):
        remote.session.put(Evidence(sender, some), remote.now)
    report = remote.session.report()
    cut = report_slices.cut(vetted(report, t.hasher, t.now))
    assert max(sum(slices.size_of(result) for _, result in some) for some, _ in cut) == slices.SLICE
    for some, unfinished in [*cut[:4], *cut]:
        t.do(from_workers.take_report, remote.name, report, some, unfinished)
        assert not remote.poll().probes
    assert calls(t, 1) == slices.SLICE - 1 + 2000 + 300


def test_other_threads_run_while_one_large_value_is_parsed():
    """The C parser gives way only where it calls back into Python."""
    called, text = count(), json.dumps([{"run": "r", "kind": "tool"}] * 50_000)

    def parse():
        sys.setprofile(lambda _, kind, __: kind == "call" and next(called))
        jsonlines.loads(text)

    (thread := threading.Thread(target=parse)).start()
    thread.join()
    assert next(called) >= 50_000


def test_a_sweep_packs_and_deletes_one_huge_run_a_little_at_a_time(timeline, monkeypatch):
    monkeypatch.setattr(retention, "PACKED", 1000)
    monkeypatch.setattr(retention, "ROWS", 100)
    t = timeline()
    for start in range(0, 1000, 10):
        t.ingest([replace(event, id=str(start + i)) for i, event in enumerate(tools(10, 1))])

    def rows(table):
        return t.do(lambda engine: engine.store._db.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar())

    t.restart(down="40d")
    steps, more = [(rows("events"), rows("seen"))], True
    while more:
        more = t.do(controls.sweep)
        steps.append((rows("events"), rows("seen")))
        assert steps[-2][0] - steps[-1][0] <= 25 and steps[-2][1] - steps[-1][1] <= 100
    assert (steps[0], steps[-1]) == ((100, 1000), (0, 0))


def test_a_large_request_over_http_is_stored_whole(live):
    daemon = live()
    body = json.dumps([{"run": f"r{i % 600}", "kind": "tool", "name": "n", "args": i} for i in range(3000)])
    assert daemon.http.post("/v1/events", content=body).json() == {"accepted": 3000, "nudges": []}
    assert daemon.view("r599")["totals"]["tool_calls"] == 5
