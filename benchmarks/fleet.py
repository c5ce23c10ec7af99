"""Many open runs: what judging them costs, how late a verdict comes, and how the status page holds up."""

import json
import signal
import time
from collections.abc import Iterator
from statistics import median, quantiles

from benchmarks.harness import Row, cpu_of, daemon, megabytes, open_runs, request, until_idle
from benchmarks.spans import store_events
from tests.live import Live, eventually
from watchd.units import parse_time

_RUNS, _WINDOW_S, _EVERY_S = 10_000, 30, 6  # `every` is a fifth of the window


def _start(live: Live, runs: int, steps: int = 10) -> None:
    for first in range(0, runs, 100):
        events = [
            {"run": f"run-{run}", "task": "job"} | fields
            for run in range(first, first + 100)
            for step in range(steps)
            for fields in (
                {"kind": "usage", "input_tokens": 9000, "output_tokens": 90, "cost_usd": 0.03},
                {"kind": "tool", "name": "read", "args": step, "result": step},
            )
        ]
        request(live.port, "/v1/events", events)


def _judge_all(live: Live) -> float:
    """A reload has every open run judged."""

    def reload() -> None:
        live.process.send_signal(signal.SIGHUP)
        until_idle(live.process.pid)

    return median(cpu_of(live.process.pid, reload) for _ in range(3))


def _page(what: str, large: Live, small: Live) -> Row:
    """Slower means a median above the smaller case's upper quartile."""
    pairs = [[cpu_of(each.process.pid, request, each.port, "/") * 1000 for each in (large, small)] for _ in range(40)]
    (_, own, _), (_, bare, upper) = (quantiles(each) for each in zip(*pairs, strict=True))
    return Row(f"Status page, 10 times the {what}", f"{own:.1f} ms", f"{bare:.1f} ms", own / bare, at_most=upper / bare)


def _lateness() -> Row:
    """Every run goes quiet, so each needs a verdict, an incident and a notice when its window runs out."""
    with daemon(f"tasks: {{job: {{owner: ops, window: {_WINDOW_S}s}}}}") as live:
        _start(live, _RUNS, steps=1)
        time.sleep(_WINDOW_S)
        eventually(lambda: time.sleep(1) or live.log.read_text().count('"state": "uncertain"') >= _RUNS, 300)
        lines = map(json.loads, live.log.read_text().splitlines())  # a line is written after its commit
        logged = {each["run"]: parse_time(each["timestamp"]) for each in lines if each.get("state") == "uncertain"}
        late = max(logged[run["run"]] - parse_time(run["updated_at"]) - _WINDOW_S for run in open_runs(live.port))
    return Row("10,000 runs go quiet together: latest verdict", f"{late:.1f} s", "", late, at_most=_EVERY_S)


def measure() -> Iterator[Row]:
    config = "tasks: {job: {owner: ops, every: 15m}}"
    with daemon(config, lambda to: store_events(to, 20_000)) as small:
        _start(small, _RUNS // 10)
        with daemon(config) as large:
            _start(large, _RUNS)
            spent, tenth, size = _judge_all(large), _judge_all(small), megabytes(large.process.pid)
            assert "reloaded" in large.log.read_text()
            yield Row("10,000 open runs: CPU to judge all", f"{spent:.2f} s", "", spent, at_most=1)
            yield Row("10,000 open runs: memory", f"{size:.0f} MB", "", size, at_most=300)
            yield Row("CPU to judge 10 times the runs", f"{spent:.2f} s", f"{tenth:.3f} s", spent / tenth, at_most=12)
            yield _page("open runs", large, small)
        with daemon(config, lambda to: store_events(to, 380_000)) as large:
            _start(large, _RUNS // 10)
            yield _page("stored events", large, small)
    yield _lateness()
