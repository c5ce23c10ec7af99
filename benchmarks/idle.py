"""A daemon with nothing to do, and one whose runs have all finished."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import Row, cpu_of, daemon, megabytes, request
from benchmarks.samples import write_transcripts
from tests.live import eventually

_SECONDS = 30  # long enough to take in a walk of the transcripts
_FINISHED, _AT_ONCE = 20_000, 100
_CHECKED = 'tasks: {job: {workdir: ., outcome: [{file: "out/{run}"}]}}'


def _old_transcripts(folder: Path) -> None:
    write_transcripts(folder / "claude", 5000, steps=1)


def _work_of(run: str, task: str | None) -> list[dict[str, object]]:
    usage = {"kind": "usage", "model": "claude-sonnet-4-5", "input_tokens": 9000, "output_tokens": 300}
    events = [{"kind": "start"}, {"kind": "tool", "name": "edit", "args": run}, usage]
    return [{"run": run} | ({"task": task} if task else {}) | event for event in events]


def _finished_runs() -> Row:
    """They have ended, and are still open. Every tenth has a task, whose outcome is checked."""
    with daemon(_CHECKED) as live:
        (out := live.folder / "out").mkdir()
        for first in range(0, _FINISHED, _AT_ONCE):
            tasks = {f"run-{number}": None if number % 10 else "job" for number in range(first, first + _AT_ONCE)}
            request(live.port, "/v1/events?nudges=false", [it for each in tasks.items() for it in _work_of(*each)])
            for run in filter(tasks.get, tasks):
                (out / run).write_text("done")
            request(live.port, "/v1/events?nudges=false", [{"run": run, "kind": "end"} for run in tasks])

        def states() -> dict[str, int]:
            return {
                state: count for state, count in json.loads(request(live.port, "/v1/status"))["states"].items() if count
            }

        eventually(lambda: states() == {"complete": _FINISHED // 10, "ended": _FINISHED - _FINISHED // 10}, 120)
        size = megabytes(live.process.pid)
    return Row(f"{_FINISHED:,} finished runs: memory", f"{size:.0f} MB", "", size, at_most=120)


def measure() -> Iterator[Row]:
    with daemon() as empty, daemon("sources: {claude_code: {home: claude}}", _old_transcripts) as full:
        pids = {"": empty.process.pid, ", 5,000 old transcripts": full.process.pid}
        with ThreadPoolExecutor() as pool:
            spent = list(pool.map(lambda pid: cpu_of(pid, time.sleep, _SECONDS), pids.values()))
        for (case, pid), seconds in zip(pids.items(), spent, strict=True):
            share, size = 100 * seconds / _SECONDS, megabytes(pid)
            yield Row(f"Idle{case}: share of a core", f"{share:.2f}%", "", share, at_most=1)
            yield Row(f"Idle{case}: memory", f"{size:.0f} MB", "", size, at_most=120)
    yield _finished_runs()
