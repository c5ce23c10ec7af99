"""What `watchd run --done` adds to a command that does nothing, with no daemon."""

import os
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import Row, scratch
from tests.live import WATCHD

_TRIES = 9
# Linux counts a parent's memory in its child's peak, so a small process does the measuring.
_MEASURE = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def _once(*command: str) -> tuple[float, float]:
    """Its seconds, and its peak megabytes."""
    with scratch() as folder:
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
        measuring = [sys.executable, "-S", "-c", _MEASURE, *command]
        result = subprocess.run(measuring, env=env, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seconds, size = map(float, result.stdout.split())
    return seconds, size


def measure() -> Iterator[Row]:
    tries = [_once(*WATCHD, "run", "--done", "true", "--", "true") for _ in range(_TRIES)]
    own, peak = median(seconds for seconds, _ in tries), max(size for _, size in tries)
    bare = median(_once("true")[0] for _ in range(_TRIES))
    what = "`watchd run --done true -- true`"
    yield Row(f"{what}: time added, median", f"{own:.2f} s", f"{bare:.3f} s", own - bare, at_most=1.5)
    yield Row(f"{what}: peak memory", f"{peak:.0f} MB", "", peak, at_most=100)
