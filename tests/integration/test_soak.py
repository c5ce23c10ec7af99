"""A daemon and a worker keep their size while runs come and go. SOAK_MINUTES shortens it for a trial."""

import os
import sqlite3
import time
from collections import Counter
from contextlib import closing
from statistics import median
from typing import NamedTuple

import psutil
import pytest

from tests.integration.soak import DAEMON, OPERATOR, TASKS, Fleet
from tests.live import Live
from tests.live_worker import LiveWorker

SECONDS = 60 * float(os.environ.get("SOAK_MINUTES", 30))
TURN_S, SAMPLES, ROWS = 1, 180, 15
PAGE_CACHE_MB = 8.2  # SQLite's, which fills as the database grows
SLACK = 0.05  # for the other caches, which are bounded but slow to fill, and for garbage that awaits the collector


class Sample(NamedTuple):
    megabytes: float
    threads: float
    files: float
    cacheable: float  # MB of the database that SQLite's cache has room for

    def __str__(self):
        return f"{self.megabytes:6.1f} MB {self.threads:3.0f} threads {self.files:3.0f} files"


def sample_of(host):
    process = psutil.Process(host.process.pid)
    with closing(sqlite3.connect(f"file:{next(host.folder.glob('*.db'))}?mode=ro", uri=True)) as db:
        (stored,) = db.execute(
            "SELECT page_count * page_size / 1e6 FROM pragma_page_count, pragma_page_size"
        ).fetchone()
    return Sample(process.memory_info().rss / 1e6, process.num_threads(), process.num_fds(), min(stored, PAGE_CACHE_MB))


def usual(samples):
    """A check or a request under way has threads and files of its own."""
    return Sample(*map(median, zip(*samples, strict=True)))


@pytest.fixture
def hosts(tmp_path):
    daemon = Live(tmp_path, DAEMON, token=OPERATOR)
    worker = LiveWorker(tmp_path / "host", daemon.url, TASKS)
    yield {"daemon": daemon, "worker": worker}
    worker.close_and_check_log()
    daemon.close_and_check_log()


@pytest.mark.slow
def test_memory_threads_and_open_files_are_flat(hosts, capsys):
    daemon, fleet = hosts["daemon"], Fleet(*hosts.values())
    processes = {name: psutil.Process(host.start().process.pid) for name, host in hosts.items()}
    assert daemon.http.post("/signin", data={"token": OPERATOR}).status_code == 303
    began, samples = time.monotonic(), {name: [] for name in hosts}
    for number in range(1, SAMPLES + 1):
        while (turn_began := time.monotonic()) < began + SECONDS * number / SAMPLES:
            fleet.turn()
            time.sleep(max(0, turn_began + TURN_S - time.monotonic()))
        for name, host in hosts.items():
            samples[name].append(sample_of(host))
        if number % (SAMPLES // ROWS) == 0:
            with capsys.disabled():
                sizes = "".join(f"   {name} {usual(each[-SAMPLES // ROWS :])}" for name, each in samples.items())
                print(f"\n{(time.monotonic() - began) / 60:5.1f} min{sizes}", end="")

    notices, status = Counter(daemon.hook.types()), daemon.http.get("/v1/status").json()
    shares = {name: round(sum(each.cpu_times()[:2]) / SECONDS, 3) for name, each in processes.items()}
    with capsys.disabled():
        print(f"\nShare of a core: {shares}\nEvents: {status['events']}\nOpen runs: {status['states']}")
        print(f"Nudges: {fleet.nudges}\nNotices: {dict(notices)}")
    assert fleet.nudges and notices["incident.resolved"] and notices["approval.requested"]
    assert all(status["events"].get(runtime) for runtime in ("native", "claude_code", "otel"))
    assert sum(status["states"].values()) < 200  # runs do go
    assert all("reloaded" in host.log.read_text() for host in hosts.values())

    sixth = SAMPLES // 6
    for name, each in samples.items():  # the first third is the warm-up
        early, late = usual(each[2 * sixth : 3 * sixth]), usual(each[-sixth:])
        assert late.megabytes - early.megabytes <= SLACK * early.megabytes + late.cacheable - early.cacheable, name
        assert late.threads <= early.threads + 2, name  # a pool adds one when it first has that many at work
        assert late.files <= early.files + 2, name
