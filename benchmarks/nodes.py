"""Nodes on PostgreSQL: what an event costs on three against one, and how a node does beside a large fleet."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median

import psutil

from benchmarks.harness import Row, daemon, megabytes, request, scratch, seconds_of, steps_counted, until_idle
from tests.integration.postgresql import PostgreSQL
from tests.live import Live

_RUNS, _SENDERS, _STORED = 3000, 6, 100_000
_COPY = """
    INSERT INTO runs (id, task, state, closed, updated_at, data, started_at, due, slot)
    SELECT 'copy-' || n, task, state, closed, updated_at, replace(data, '"run-0"', '"copy-' || n || '"'), started_at,
        due + n * 900.0 / {runs}, n
    FROM runs, generate_series(1, {runs}) n WHERE id = 'run-0';
    INSERT INTO open_runs (id, task, state, since, flags, words, turns)
    SELECT 'copy-' || n, task, state, since, flags, ' copy-' || n, turns
    FROM open_runs, generate_series(1, {runs}) n WHERE id = 'run-0';
    ANALYZE
"""


@contextmanager
def _nodes(server: PostgreSQL, count: int) -> Iterator[tuple[list[Live], str]]:
    database = server.new_database()
    config = f"database: {database}\ndefaults: {{window: 2h, every: 15m}}\nnode: "
    with ExitStack() as stack:
        nodes = [stack.enter_context(daemon(f"{config}n{number}")) for number in range(count)]
        yield nodes, database
        assert not any("transaction_failed" in node.log.read_text() for node in nodes)


def _post(nodes: list[Live], per_request: int, first: int) -> None:
    """A run has ten steps in a row, and each request goes to the next node, so a run's evidence reaches them all."""
    events = [
        {"run": f"run-{step // 10 % _RUNS}", "kind": "tool", "name": "read", "args": step, "result": step}
        for step in range(first, first + per_request)
    ]
    request(nodes[first // per_request % len(nodes)].port, "/v1/events", events)


def _send(nodes: list[Live], steps: range, per_request: int) -> None:
    with ThreadPoolExecutor(_SENDERS) as pool:
        list(pool.map(partial(_post, nodes, per_request), steps[::per_request]))


def _send_as_agents(nodes: list[Live], steps: range) -> None:
    """An agent waits for each reply before it takes its next step."""
    with ThreadPoolExecutor(_SENDERS * len(nodes)) as pool:
        list(pool.map(lambda first: [_post(nodes, 1, step) for step in range(first, first + 10)], steps[::10]))


def _cpu(server: PostgreSQL, nodes: list[Live], work: Callable[[], None]) -> float:
    """Of the nodes and the server together."""

    def total() -> float:
        first = psutil.Process(server.process.pid)
        processes = [first, *first.children(), *(psutil.Process(node.process.pid) for node in nodes)]
        return sum(sum(each.cpu_times()[:4]) for each in processes)

    before = total()
    work()
    time.sleep(1)  # for what the holders do at their next tick
    return total() - before


def _per_event(server: PostgreSQL, count: int) -> dict[str, float]:
    """Microseconds, by the kind of load."""
    batched, single, apart = range(100_000), range(100_000, 103_000), range(103_000, 109_000)
    with _nodes(server, count) as (nodes, _):
        loads = {
            "in batches of 1,000": (batched, partial(_send, nodes, batched, 1000)),
            "one to a request, six agents for each node": (apart, partial(_send_as_agents, nodes, apart)),
            "one to a request, six at once of the same run": (single, partial(_send, nodes, single, 1)),
        }
        costs = {name: _cpu(server, nodes, work) / len(steps) * 1e6 for name, (steps, work) in loads.items()}
        assert steps_counted(nodes[0].port) == apart.stop
    return costs


def _beside(server: PostgreSQL, runs: int) -> tuple[float, float, float]:
    """With that many live runs: a node's start, its memory once it has judged them all, and its CPU time for that."""
    with _nodes(server, 1) as ((node,), database):
        _send([node], range(10), 10)
        node.stop()
        server.ask(_COPY.format(runs=runs), database)
        starts = []
        for _ in range(3):
            node.kill()
            starts.append(seconds_of(node.start))
        until_idle(pid := node.process.pid, share=0.2)
        return median(starts), megabytes(pid), sum(psutil.Process(pid).cpu_times()[:2])


def measure() -> Iterator[Row]:
    with scratch() as folder, PostgreSQL(folder) as server:
        alone = _per_event(server, 1)
        for load, three in _per_event(server, 3).items():
            what, one = f"CPU for an event on 3 nodes, {load}", alone[load]
            yield Row(what, f"{three:,.0f} µs", f"{one:,.0f} µs", three / one, at_most=1.3)
        (start, size, spent), (small_start, small, tenth) = _beside(server, _STORED), _beside(server, _STORED // 10)
        yield Row("Start of a node with 100,000 live runs", f"{start:.2f} s", f"{small_start:.2f} s", start, at_most=2)
        yield Row(
            "10 times the live runs: a node's memory", f"{size:.0f} MB", f"{small:.0f} MB", size / small, at_most=1.2
        )
        yield Row(
            "10 times the live runs: CPU to judge all", f"{spent:.1f} s", f"{tenth:.1f} s", spent / tenth, at_most=12
        )
