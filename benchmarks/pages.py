"""How soon each page answers, with 200 tasks, 10,000 open runs and a million results."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.harness import Row, daemon, request, scratch, seconds_of
from benchmarks.report import fill_postgresql, fill_sqlite
from tests.live import Live, eventually
from tests.timeline import Timeline, store_runs
from watchd.engine import controls
from watchd.privacy.redactor import approval_token
from watchd.store.database import Store, read_key
from watchd.store.spending import minute_of

_TASKS, _OPEN, _DAYS = 200, 10_000, 400
_CLOSED = 75_000  # the runs of the last 30 days' results, which is the default `retention`
_TASK = "{owner: ops, mode: recover, window: 2h, every: 15m, schedule: {cron: '%d 3 * * *', grace: 1d}, recovery: {%s}}"
_PAGES = {
    "the first page": "/",
    "open and closed runs": "/runs",
    "filtered by state and task": "/runs?state=working&task=task-7",
    "searched": "/runs?q=ticket%3D9999",
    "closed runs, page 100": "/runs?closed=true&page=100",
    "closed runs, searched": "/runs?closed=true&q=ticket%3D27777",
    "a task": "/tasks/task-7",
    "a run": "/runs/run-0",
    "a week's report": "/report",
}


def config(database: str) -> str:
    """A tenth of the tasks ask for approval when a run fails."""
    actions = ("failed: {command: [deploy]}" * (number % 10 == 0) for number in range(_TASKS))
    tasks = "".join(f"  task-{number}: {_TASK % (number % 60, action)}\n" for number, action in enumerate(actions))
    return f"database: {database}\ntasks:\n{tasks}"


def store_the_past(url: str) -> None:
    """The closed runs, and a day in which every task spent something in every minute."""
    with scratch() as folder, closing((t := Timeline(folder, start=time.time())).store):
        t.send("tool", name="read", host="build-1")
        t.send("claim")
        run = t.open_runs["r1"]
        t.do(controls.close_run, "r1", "oncall")

    def copies(first: int) -> Iterator[object]:
        for number in range(first, first + 1000):
            who, timers = (
                replace(run.identity, task=f"task-{number % _TASKS}"),
                replace(run.timers, clock=t.now - number * 30),
            )
            yield replace(run, id=f"old-{number}", identity=who, timers=timers)

    with closing(Store(url)) as store, store.transaction():
        for first in range(0, _CLOSED, 1000):
            words = "{0.id} {0.task} build-1 shop main ticket=".format
            store_runs(store, copies(first), lambda it, words=words: words(it) + it.id[4:])
        day = range(minute_of(t.now) - 1439, minute_of(t.now) + 1)
        store.spending.add({(f"task-{task}", minute): 0.01 for task in range(_TASKS) for minute in day})


def start_runs(live: Live) -> None:
    """Each in a directory of its own. Of every hundred, ten fail, one waits for a person, and one spends too much."""
    for first in range(0, _OPEN, 100):
        events = []
        for number in range(first, first + 100):
            where = {
                "host": f"build-{number % 40}",
                "workdir": f"/srv/shop-{number}",
                "labels": {"ticket": str(number)},
            }
            own = [
                {"kind": "start", **where},
                {"kind": "tool", "name": "read", "args": number},
                {"kind": "usage", "cost_usd": 85 if number == first + 98 else 0.03},
                *[{"kind": "end", "status": "error"}] * (number % 100 < 10),
                *[{"kind": "wait", "dependency": "input"}] * (number % 100 == 99),
            ]
            task = (number + number // _TASKS) % _TASKS
            events += [{"run": f"run-{number}", "task": f"task-{task}"} | each for each in own]
        request(live.port, "/v1/events", events)
    eventually(lambda: time.sleep(1) or live.http.get("/v1/status").json()["states"].get("failed") == _OPEN // 10, 300)


def _measure(database: str, url: str) -> Iterator[Row]:
    os.sync()
    with daemon(config(url)) as live:
        start_runs(live)
        eventually(lambda: live.http.get("/v1/approvals?status=pending").json()["approvals"], 120)
        approval = live.http.get("/v1/approvals?status=pending").json()["approvals"][0]["id"]
        link = f"/approvals/{approval}?token={approval_token(read_key(url), approval)}"
        for name, path in (_PAGES | {"an approval": link}).items():
            times = [seconds_of(request, live.port, path) * 1000 for _ in range(9)]
            measured = f"{median(times):.0f} ms, at worst {max(times):.0f} ms"
            yield Row(f"{database}, a large fleet: {name}", measured, "", max(times), at_most=300)


def measure() -> Iterator[Row]:
    with scratch() as folder:
        fill_sqlite(url := f"sqlite:///{folder}/watchd.db", _DAYS, _TASKS)
        store_the_past(url)
        yield from _measure("SQLite", url)
    if not Path("/usr/lib/postgresql").exists():
        raise SystemExit("the rest needs PostgreSQL, which `make integration` installs")
    from tests.integration.postgresql import PostgreSQL

    with scratch() as folder, PostgreSQL(folder) as server:
        fill_postgresql(url := server.new_database(), _DAYS, _TASKS)
        store_the_past(url)
        server.ask("VACUUM ANALYZE", url)  # as autovacuum does while rows pile up
        server.ask("CHECKPOINT")
        yield from _measure("PostgreSQL", url)
