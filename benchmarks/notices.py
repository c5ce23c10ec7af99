"""The time from a false claim, or a declared wait, to its notice at a webhook."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles
from typing import Any

from benchmarks.harness import Row, daemon, request, seconds_of
from benchmarks.samples import BATCH, span_batches
from benchmarks.spans import send
from tests.live import Live, eventually

_SAMPLES, _SECONDS, _OWNERS = 200, 8, 25  # enough owners that no notice is held for a digest
_CONFIG = {
    "owners": {f"o{each}": [{"webhook": "HOOK/ops"}] for each in range(_OWNERS)},
    "tasks": {
        f"t{each}": {"owner": f"o{each}", "workdir": "FOLDER", "outcome": {"file": "out.md"}} for each in range(_OWNERS)
    },
}


class _Arrivals(dict[str, float]):
    """In place of the receiver's list of requests."""

    def append(self, received: tuple[str, Any, bytes]) -> None:
        if run := json.loads(received[2])["data"]["run"]:  # so many failures also put the brake on
            self.setdefault(run, time.perf_counter())


def _p99(live: Live, name: str, load: list[bytes]) -> float:
    """Requests go out on a timetable, and count from their place in it, so a slow answer hides no delay."""
    live.hook.requests = arrivals = _Arrivals()
    plan: list[tuple[float, str, Any]] = [(_SECONDS * n / len(load), "/v1/traces", each) for n, each in enumerate(load)]
    for n in range(_SAMPLES):
        fields = {"kind": "claim"} if n % 2 else {"kind": "wait", "reason": "review"}
        plan.append((_SECONDS * n / _SAMPLES, "/v1/events", {"run": f"{name}{n}", "task": f"t{n % _OWNERS}"} | fields))
    began, replies = time.perf_counter(), []
    with ThreadPoolExecutor(32) as pool:
        for at, path, body in sorted(plan, key=lambda each: each[0]):
            time.sleep(max(0, began + at - time.perf_counter()))
            replies.append(pool.submit(request, live.port, path, body))
    for reply in replies:
        reply.result()
    eventually(lambda: len(arrivals) == _SAMPLES)
    return quantiles([arrivals[f"{name}{n}"] - began - _SECONDS * n / _SAMPLES for n in range(_SAMPLES)], n=100)[-1]


def measure() -> Iterator[Row]:
    with daemon("".join(f"{key}: {json.dumps(value)}\n" for key, value in _CONFIG.items())) as live:
        quiet = _p99(live, "quiet", [])
        yield Row("Claim or wait to notice, p99", f"{quiet * 1000:.0f} ms", "", quiet, at_most=1)
        send(live.port, span_batches(2, seed=1))
        half = 40 / seconds_of(send, live.port, span_batches(40, seed=2), 8) / 2
        busy = _p99(live, "busy", span_batches(round(half * _SECONDS)))
        what = f"The same at half the peak rate, {half * BATCH:,.0f} spans a second"
        yield Row(what, f"{busy * 1000:.0f} ms", f"{quiet * 1000:.0f} ms", busy, at_most=1)
