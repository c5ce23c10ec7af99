"""Reports from a million stored results, and how long a hook takes while one is being read."""

import json
import os
import random
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from benchmarks.harness import Row, daemon, request, scratch, seconds_of
from benchmarks.samples import hook
from tests.live import Live
from watchd.store.database import Store
from watchd.store.results import utc_day

_RESULTS, _TASKS, _HOOKS = 1_000_000, 50, 300
_STATES = ["complete"] * 14 + ["ended", "ended", "uncertain", "false_success", "failed", "stuck"]
_COLUMNS = "id, run, task, host, runtime, began_at, ended_at, state, reason, summary, cost_usd, actions, recovered"
_SUMMARY = "It says that it is done, but out/article.md does not exist."
_ZONE = "timezone=Europe/Berlin"  # each of its days lies in two of UTC's, which is the slower case


def _rows(days: float, tasks: int) -> Iterator[tuple[Any, ...]]:
    seconds = days * 86400 - 3600  # so that no result grows too old meanwhile
    chance, step, first = random.Random(1), seconds / _RESULTS, time.time() - seconds
    for number in range(_RESULTS):
        at, run, acted = first + number * step, f"{chance.getrandbits(128):032x}", chance.random() < 0.15
        state, cost = chance.choice(_STATES), None if chance.random() < 0.05 else round(chance.expovariate(1), 6)
        who = f"{run} 1 {at:.3f}", run, f"task-{chance.randrange(tasks)}", "build-1", "claude_code"
        deeds = '["nudge"]' if acted else "[]", int(acted and state == "complete")
        yield *who, at - 60, at, state, "outcome_failed", _SUMMARY, cost, *deeds, utc_day(at)


def fill_sqlite(url: str, days: float, tasks: int = _TASKS) -> None:
    Store(url).close()
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db, db:
        db.execute("PRAGMA cache_size=-500000")
        db.executemany(f"INSERT INTO results ({_COLUMNS}, utc_day) VALUES ({', '.join('?' * 14)})", _rows(days, tasks))


def fill_postgresql(url: str, days: float, tasks: int = _TASKS) -> None:
    import psycopg

    Store(url).close()
    with psycopg.connect(url, autocommit=True) as db:
        with db.cursor().copy(f"COPY results ({_COLUMNS}, utc_day) FROM STDIN") as copy:
            for row in _rows(days, tasks):
                copy.write_row(row)
        db.execute("VACUUM ANALYZE results")  # as autovacuum does while they pile up


def _hook_times(live: Live, session: str) -> list[float]:
    times = []
    for number in range(_HOOKS):
        time.sleep(0.01)
        times.append(seconds_of(request, live.port, "/v1/claude-code/hooks", json.loads(hook(session, number))))
    assert live.view(session)["totals"]["tool_calls"] == _HOOKS
    return times


def _hooks_beside(live: Live, path: str) -> tuple[float, float]:
    """The 99th percentile of a hook's time in milliseconds: with one report after another, and with none."""
    alone = _hook_times(live, "alone")
    with ThreadPoolExecutor(1) as pool:
        beside = pool.submit(_hook_times, live, "beside")
        while not beside.done():
            request(live.port, path)
    return quantiles(beside.result(), n=100)[-1] * 1000, quantiles(alone, n=100)[-1] * 1000


def _measure(database: str, url: str, days: int) -> Iterator[Row]:
    os.sync()  # or hooks would wait for the disk to take the million
    week, whole = (f"/v1/report?since={each}d&{_ZONE}" for each in (7, days))
    with daemon(f"database: {url}") as live:
        assert json.loads(request(live.port, whole))["total"]["turns"] == _RESULTS
        took = median(seconds_of(request, live.port, week) for _ in range(5))
        what = f"{database}, 1,000,000 results in {days} days"
        yield Row(f"{what}: a week's report", f"{took:.2f} s", "", took, at_most=1)
        if whole != week:
            took = median(seconds_of(request, live.port, whole) for _ in range(3))
            yield Row("The same: a report of them all", f"{took:.2f} s", "", took)
        beside, alone = _hooks_beside(live, whole)
        what = "The same: a hook's 99th percentile while such reports run, ms more than without"
        yield Row(what, f"{beside:.1f} ms", f"{alone:.1f} ms", beside - alone, at_most=50)


def measure() -> Iterator[Row]:
    for days in (400, 7):
        with scratch() as folder:
            fill_sqlite(url := f"sqlite:///{folder}/watchd.db", days)
            yield from _measure("SQLite", url, days)
    if not Path("/usr/lib/postgresql").exists():
        raise SystemExit("the rest needs PostgreSQL, which `make integration` installs")
    from tests.integration.postgresql import PostgreSQL

    for days in (400, 7):
        with scratch() as folder, PostgreSQL(folder) as server:
            fill_postgresql(url := server.new_database(), days)
            server.ask("CHECKPOINT")
            yield from _measure("PostgreSQL", url, days)
