"""`watchd scan` of a gigabyte of transcripts, against parsing their lines and no more, and against ccusage."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.harness import Row, cpu_of, scratch
from benchmarks.samples import write_transcripts
from tests.live import WATCHD

_SESSIONS, _STEPS = 440, 250  # together, a gigabyte
_ROOT = Path(__file__).parent.parent
_CCUSAGE = _ROOT / ".tools/ccusage/node_modules/.bin/ccusage"


@dataclass(frozen=True)
class _Use:
    """By all of a command's processes."""

    cpu_s: float
    wall_s: float
    megabytes: float
    output: str


def _megabytes(process: psutil.Process) -> float:
    """Memory that they share counts once."""
    return sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True))) / 1e6


def _run(command: Sequence[str | Path], home: Path) -> _Use:
    with (home / "out").open("w+") as out:
        before, began, peak = os.times(), time.perf_counter(), 0.0
        with subprocess.Popen(command, stdout=out, env={"HOME": str(home)}, cwd=home) as process:
            while process.poll() is None:
                with suppress(psutil.Error):  # one has just ended
                    peak = max(peak, _megabytes(psutil.Process(process.pid)))
                time.sleep(0.05)
        wall_s, cpu_s = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
        assert process.returncode == 0, command
        out.seek(0)
        return _Use(cpu_s, wall_s, peak, out.read())


def _program(name: str) -> str:
    path = shutil.which(name)
    assert path, f"this benchmark needs {name}"
    return path


def _scan(home: Path, sessions: int, *prefix: str) -> _Use:
    use = _run([*prefix, *WATCHD, "scan", "--json", home / ".claude"], home)
    assert _total(use, "tool_calls") == sessions * _STEPS
    return use


def _total(scan: _Use, name: str) -> int:
    return sum(json.loads(line)["totals"][name] for line in scan.output.splitlines())


def _ccusage(home: Path, scan: _Use) -> _Use:
    no_network = [_program("unshare"), *(["--map-root-user"] if os.geteuid() else []), "--net"]
    use = _run([*no_network, _program("node"), _CCUSAGE, "claude", "daily", "--json", "--offline"], home)
    totals = json.loads(use.output)["totals"]
    counted = totals["inputTokens"] + totals["cacheReadTokens"] + totals["cacheCreationTokens"], totals["outputTokens"]
    assert counted == (_total(scan, "input_tokens"), _total(scan, "output_tokens"))
    return use


def _parse(home: Path) -> None:
    for path in home.rglob("*.jsonl"):
        with path.open("rb") as lines:
            for line in lines:
                json.loads(line)


def _row(what: str, unit: str, ours: float, theirs: float, at_most: float | None = None) -> Row:
    measured, baseline = (f"{each:.{int(unit == 's')}f} {unit}" for each in (ours, theirs))
    return Row(f"`scan` {what}", measured, baseline, ours / theirs, at_most=at_most)


def measure() -> Iterator[Row]:
    subprocess.run(["sh", "tests/integration/install-ccusage.sh"], cwd=_ROOT, check=True, stdout=subprocess.DEVNULL)
    cores = os.sched_getaffinity(0)
    with scratch() as home:
        write_transcripts(home / ".claude", _SESSIONS // 10, steps=_STEPS)
        tenth = _scan(home, _SESSIONS // 10)
        write_transcripts(home / ".claude", _SESSIONS, steps=_STEPS)
        os.sync()  # or the kernel would write them out during a measurement
        size = sum(path.stat().st_size for path in home.rglob("*.jsonl")) / 1e9
        whole, bare = _scan(home, _SESSIONS), cpu_of(os.getpid(), _parse, home)
        alone = _scan(home, _SESSIONS, _program("taskset"), "--cpu-list", str(min(cores)))
        assert alone.output == whole.output
        peer = _ccusage(home, whole)
    yield _row(f"of {size:.1f} GB: CPU of all its processes", "s", whole.cpu_s, bare, at_most=4)
    yield _row("on one core: CPU", "s", alone.cpu_s, bare, at_most=4)
    yield _row(f"on {len(cores)} cores, against one: wall time", "s", whole.wall_s, alone.wall_s)
    yield _row("of 10 times the history: CPU", "s", whole.cpu_s, tenth.cpu_s, at_most=10)
    yield _row("of 10 times the history: memory", "MB", whole.megabytes, tenth.megabytes, at_most=10)
    yield _row("against ccusage: CPU", "s", whole.cpu_s, peer.cpu_s)
    yield _row("against ccusage: wall time", "s", whole.wall_s, peer.wall_s)
    yield _row("against ccusage: memory", "MB", whole.megabytes, peer.megabytes)
