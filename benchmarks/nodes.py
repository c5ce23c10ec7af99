"""The sizing of docs/nodes.md: `python -m benchmarks.nodes NODES RUNS`. It needs what `make integration` installs."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

from benchmarks.harness import cpu_of, daemon, megabytes, request, scratch, seconds_of
from tests.integration.postgresql import PostgreSQL
from tests.live import Live, eventually

_EVERY_S = 60  # the default, so that each run is judged once while the nodes idle


def _send(nodes: list[Live], runs: int, *, events: int, per_request: int) -> float:
    """Events a second, from six senders. Each request brings ten steps of a run, or as many as fit."""

    def post(first: int) -> None:
        steps = [
            {"run": f"run-{step // 10 % runs}", "kind": "tool", "name": "read", "args": step, "result": step}
            for step in range(first, first + per_request)
        ]
        request(nodes[first // per_request % len(nodes)].port, "/v1/events", steps)

    with ThreadPoolExecutor(6) as pool:
        return events / seconds_of(lambda: list(pool.map(post, range(0, events, per_request))))


def _gone(node: Live) -> list[str]:
    return [name for name, each in node.http.get("/v1/status").json()["nodes"].items() if each["state"] == "gone"]


def main(count: int, runs: int) -> None:
    with scratch() as folder, ExitStack() as stack:
        server = stack.enter_context(PostgreSQL(folder))
        database = server.new_database()
        config = f"database: {database}\ndefaults: {{window: 1h}}\nnode: "
        nodes = [stack.enter_context(daemon(f"{config}n{number}")) for number in range(count)]
        first, last = nodes[0], nodes[-1]
        print(f"In batches of 1,000: {_send(nodes, runs, events=runs * 10, per_request=1000):.0f} events/s")
        print(f"One to a request: {_send(nodes, runs, events=3000, per_request=1):.0f} events/s")
        print(f"Idle: {cpu_of(first.process.pid, time.sleep, _EVERY_S) / _EVERY_S:.1%} of a core for one node")
        print(f"Memory: {max(megabytes(node.process.pid) for node in nodes):.0f} MB for the largest node")
        print(f"Status page: {median(seconds_of(request, first.port, '/') for _ in range(5)) * 1000:.0f} ms")
        print(f"Database: {server.ask('SELECT pg_database_size(current_database())', database)[0][0] / 1e6:.0f} MB")
        last.kill()
        if count > 1:
            took = seconds_of(eventually, lambda: time.sleep(0.5) or _gone(first), 120)
            print(f"From a kill to the takeover: {took:.1f} s; gone: {_gone(first)}")
        print(f"Start: {seconds_of(last.start):.1f} s")
        print(f"Failed transactions: {sum(node.log.read_text().count('transaction_failed') for node in nodes)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
