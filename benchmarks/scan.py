"""`watchd scan` of a gigabyte of transcripts, against parsing their lines and no more."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import Row, cpu_of, megabytes, scratch
from benchmarks.samples import write_transcripts
from tests.live import WATCHD

_SESSIONS, _STEPS = 440, 250  # together, a gigabyte


def _parse(home: Path) -> None:
    for path in home.rglob("*.jsonl"):
        with path.open("rb") as lines:
            for line in lines:
                json.loads(line)


def _scan(sessions: int) -> tuple[float, float, float, float]:
    """The CPU-seconds of the scan and of the baseline, its peak megabytes, and the gigabytes that it read."""
    with scratch() as folder, (folder / "out").open("w+") as out:
        write_transcripts(home := folder / "claude", sessions, steps=_STEPS)
        before, peak = os.times(), 0.0
        with subprocess.Popen([*WATCHD, "scan", "--json", home], stdout=out, env={"HOME": str(folder)}) as process:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, megabytes(process.pid))
                time.sleep(0.05)
        spent = sum(os.times()[2:4]) - sum(before[2:4])
        out.seek(0)
        assert sum(json.loads(line)["totals"]["tool_calls"] for line in out) == sessions * _STEPS
        size = sum(path.stat().st_size for path in home.rglob("*.jsonl")) / 1e9
        return spent, cpu_of(os.getpid(), _parse, home), peak, size


def measure() -> Iterator[Row]:
    (tenth, _, low, _), (spent, bare, peak, size) = _scan(_SESSIONS // 10), _scan(_SESSIONS)
    yield Row(f"`scan` of {size:.1f} GB: CPU", f"{spent:.1f} s", f"{bare:.1f} s", spent / bare, at_most=3)
    yield Row("`scan` of 10 times the history: CPU", f"{spent:.1f} s", f"{tenth:.1f} s", spent / tenth, at_most=12)
    yield Row("`scan` of 10 times the history: memory", f"{peak:.0f} MB", f"{low:.0f} MB", peak / low, at_most=1.1)
