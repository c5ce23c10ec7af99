"""What the benchmarks share: a real daemon on loopback, its CPU time and memory, and a row of the table."""

import http.client
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from tests.live import Live


@dataclass(frozen=True)
class Row:
    what: str
    measured: str
    baseline: str
    figure: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.figure < self.at_least
        return too_low or (self.at_most is not None and self.figure > self.at_most)

    def __str__(self) -> str:
        target = f"≥ {self.at_least:.3g}" if self.at_least else f"≤ {self.at_most:.3g}" if self.at_most else ""
        result = "MISSED" if self.missed else "met" if target else ""
        return f"| {self.what} | {self.measured} | {self.baseline} | {self.figure:.3g} | {target} | {result} |"


@contextmanager
def scratch(within: str | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="watchd-bench-", dir=within) as folder:
        yield Path(folder)


@contextmanager
def daemon(config: str = "", prepare: Callable[[Path], None] | None = None) -> Iterator[Live]:
    with scratch() as folder, closing(Live(folder, config)) as live:
        if prepare:
            prepare(folder)
        yield live.start()


def cpu_of(pid: int, work: Callable[..., object], *arguments: Any) -> float:
    """The CPU-seconds that the process, with all its threads, spends while `work` is done."""
    clock = (~pid << 3) | 2  # what clock_getcpuclockid(3) gives on Linux; /proc counts only in hundredths
    before = time.clock_gettime(clock)
    work(*arguments)
    return time.clock_gettime(clock) - before


def until_idle(pid: int, share: float = 0.05) -> None:
    while cpu_of(pid, time.sleep, 1) > share:  # longer than the pause between two ticks
        pass


def seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def request(port: int, path: str, body: Any = None) -> bytes:
    """Bytes go as protobuf, and any other body as JSON."""
    headers = {"Content-Type": "application/x-protobuf" if isinstance(body, bytes) else "application/json"}
    content = body if isinstance(body, bytes | None) else json.dumps(body)
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("GET" if body is None else "POST", path, content, headers)
        reply = connection.getresponse()
        answer = reply.read()
    assert reply.status == 200, (path, reply.status, answer[:200])
    return answer


def open_runs(port: int) -> Iterator[dict[str, Any]]:
    cursor = ""
    while cursor is not None:
        page = json.loads(request(port, f"/v1/runs?limit=1000&cursor={cursor}"))
        cursor = page["next"]
        yield from page["runs"]


def steps_counted(port: int) -> int:
    return sum(run["totals"]["tool_calls"] + run["totals"]["model_calls"] for run in open_runs(port))
