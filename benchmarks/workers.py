"""What 200 workers cost their daemon, and how soon an order reaches one. They are real, but share this process."""

import asyncio
import os
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

import structlog

from benchmarks.harness import Row, cpu_of, daemon, scratch
from tests.live import Live, eventually
from watchd.config.host import load_worker_config
from watchd.events import Event
from watchd.link.service import LinkedWorker
from watchd.store.journal import Journal
from watchd.web.intake import HttpIntake
from watchd.wire import IDLE_WAIT_S

_WORKERS, _SECONDS, _TRIES, _STEP_S = 200, 30, 20, 5
_DAEMON = """
auth: {operators: {oncall: operator-token}, workers: {ci: worker-token}}
brake: {runs: 1000}
defaults: {owner: ops, mode: recover, recovery: {max_per_day: 1000}}
"""
_WORKER = """
version: 1
tasks:
  job:
    workdir: .
    outcome: [{command: [sh, -c, 'touch "$WATCHD_RUN.checked"; test -e "$WATCHD_RUN.acted"']}]
    recovery: {false_success: {command: [touch, "{run}.acted"]}}
"""


async def _send(linked: LinkedWorker, run: str, kind: Any, **fields: Any) -> None:
    event = Event(run=run, kind=kind, task="job", **fields)
    await linked.worker.accept(linked.worker.adapters["native"], [event], local=True)


def _get(live: Live, path: str) -> Any:
    return live.http.get(path).raise_for_status().json()


async def _share_of_a_core(live: Live) -> float:
    seconds = await asyncio.to_thread(cpu_of, live.process.pid, time.sleep, _SECONDS)
    workers = (await asyncio.to_thread(_get, live, "/v1/status"))["workers"]
    assert [each["state"] for each in workers] == ["up"] * _WORKERS
    return 100 * seconds / _SECONDS


def _seconds_until(path: Path, began: float) -> float:
    eventually(path.exists)
    return path.stat().st_mtime - began


def _approve(live: Live, folder: Path, run: str) -> float:
    (approval,) = eventually(lambda: _get(live, "/v1/approvals?status=pending")["approvals"])
    began = time.time()
    live.http.post(f"/v1/approvals/{approval['id']}", json={"decision": "approve"}).raise_for_status()
    seconds = _seconds_until(folder / f"{run}.acted", began)
    live.until("complete", run)
    return seconds


async def _delays(live: Live, workers: list[LinkedWorker], folder: Path) -> list[Row]:
    """Each try has a worker that was idle. It ends when the ordered command has run."""
    checks, actions = [], []
    for number, linked in enumerate(workers[:: _WORKERS // _TRIES]):
        run, began = f"order{number}", time.time()
        await _send(linked, run, "end", status="ok")
        checks.append(await asyncio.to_thread(_seconds_until, folder / f"{run}.checked", began))
        actions.append(await asyncio.to_thread(_approve, live, folder, run))
    return [
        Row(f"{what}, longest of {_TRIES}", f"{max(it):.2f} s, median {median(it):.2f} s", "", max(it), at_most=1)
        for what, it in (
            ("From a run's end to its check on a worker", checks),
            ("From an approval to its command", actions),
        )
    ]


async def _with_live_runs(live: Live, workers: list[LinkedWorker]) -> float:
    async def work(number: int, linked: LinkedWorker) -> None:
        await asyncio.sleep(_STEP_S * number / _WORKERS)
        await _send(linked, f"live{number}", "start", pid=os.getpid())
        for step in range(steps):
            await asyncio.sleep(_STEP_S)
            await _send(linked, f"live{number}", "usage", input_tokens=1, id=str(step))

    steps = _SECONDS // _STEP_S + 1
    agents = asyncio.gather(*(work(*each) for each in enumerate(workers)))
    await asyncio.sleep(_STEP_S + 1)
    share = await _share_of_a_core(live)
    await agents

    def counted() -> bool:
        runs = _get(live, "/v1/runs?limit=1000")["runs"]
        return sum(run["totals"]["model_calls"] for run in runs) == steps * _WORKERS

    await asyncio.to_thread(eventually, counted)
    return share


async def _measure(live: Live, folder: Path) -> list[Row]:
    (folder / "watchd.yaml").write_text(_WORKER)
    config, workers = load_worker_config(folder / "watchd.yaml"), []
    async with AsyncExitStack() as stack:
        for number in range(_WORKERS):
            journal = stack.enter_context(closing(Journal(folder / f"{number}.db")))
            workers.append(linked := LinkedWorker(config, journal, live.url, "worker-token"))
            await stack.enter_async_context(linked.running(HttpIntake(linked)))
            await asyncio.sleep(IDLE_WAIT_S / _WORKERS)  # polls that came together would share their commits
        idle = await _share_of_a_core(live)
        delays, busy = await _delays(live, workers, folder), await _with_live_runs(live, workers)
    each = f"{_WORKERS} workers, each with a run that takes a step every {_STEP_S} s"
    return [
        Row(f"{_WORKERS} idle workers: the daemon's share of a core", f"{idle:.1f}%", "", idle, at_most=10),
        *delays,
        Row(f"{each}: the daemon's share of a core", f"{busy:.1f}%", "", busy),
    ]


def measure() -> Iterator[Row]:
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    # The journals are in memory, or each worker would wait for the disk on behalf of all the others.
    with daemon(_DAEMON) as live, scratch("/dev/shm") as folder:
        live.http.headers["authorization"] = "Bearer operator-token"
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(files[0], 10 * _WORKERS), files[1]))
        yield from asyncio.run(_measure(live, folder))
