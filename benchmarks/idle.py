"""A daemon with nothing to do."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import Row, cpu_of, daemon, megabytes
from benchmarks.samples import write_transcripts

_SECONDS = 30  # long enough to take in a walk of the transcripts


def _old_transcripts(folder: Path) -> None:
    write_transcripts(folder / "claude", 5000, steps=1)


def measure() -> Iterator[Row]:
    with daemon() as empty, daemon("sources: {claude_code: {home: claude}}", _old_transcripts) as full:
        pids = {"": empty.process.pid, ", 5,000 old transcripts": full.process.pid}
        with ThreadPoolExecutor() as pool:
            spent = list(pool.map(lambda pid: cpu_of(pid, time.sleep, _SECONDS), pids.values()))
        for (case, pid), seconds in zip(pids.items(), spent, strict=True):
            share, size = 100 * seconds / _SECONDS, megabytes(pid)
            yield Row(f"Idle{case}: share of a core", f"{share:.2f}%", "", share, at_most=1)
            yield Row(f"Idle{case}: memory", f"{size:.0f} MB", "", size, at_most=120)
