"""OTLP spans stored and judged, against decoding them and no more."""

import os
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from time import time
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.harness import Row, cpu_of, daemon, megabytes, request, steps_counted
from benchmarks.samples import BATCH, RUNS, span_batches
from watchd.events import Event
from watchd.store.database import Store

_KEYS = """operation.name conversation.id agent.name request.model response.model response.id usage.input_tokens
usage.output_tokens tool.name tool.call.id tool.call.arguments tool.call.result"""
_WANTED = {f"gen_ai.{key}" for key in _KEYS.split()}
_USUAL = 120  # batches


def _decode(batches: list[bytes]) -> None:
    """Parses, and reads eight attributes of each span."""
    for batch in batches:
        for span in ExportTraceServiceRequest.FromString(batch).resource_spans[0].scope_spans[0].spans:
            {
                key: (v := pair.value).string_value or v.int_value
                for pair in span.attributes
                if (key := pair.key) in _WANTED
            }


def send(port: int, batches: list[bytes], senders: int = 1) -> None:
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(lambda batch: request(port, "/v1/traces", batch), batches))


def store_events(folder: Path, count: int) -> None:
    """Straight into the store, for the runs that the spans belong to."""
    events = [Event(run=f"run-{run}", kind="tool", name="Read", args="0" * 16, result="1" * 16) for run in range(RUNS)]
    with closing(Store(f"sqlite:///{folder}/watchd.db")) as store, store.transaction():
        for _ in range(count // (RUNS * 5)):
            store.runs.add_events(events * 5, {secrets.token_hex(12): each.run for each in events * 5}, time())


class _Cost(NamedTuple):
    spent: float  # the daemon's CPU-seconds a span
    bare: float  # the baseline's
    megabytes: float  # what the daemon's memory has grown by since its start


def _cost(count: int, runs: int = RUNS, senders: int = 1, prepare: Callable[[Path], None] | None = None) -> _Cost:
    """The daemon and the baseline take turns, so that both meet the same noise."""
    batches, spent, bare = span_batches(count, runs=runs), 0.0, 0.0
    with daemon(prepare=prepare) as live:
        idle = megabytes(live.process.pid)
        send(live.port, span_batches(2, runs=runs, seed=1))  # loads the price list
        for start in range(0, count, 40):
            spent += cpu_of(live.process.pid, send, live.port, batches[start : start + 40], senders)
            bare += cpu_of(os.getpid(), _decode, batches[start : start + 40])
        grown = megabytes(live.process.pid) - idle
        assert steps_counted(live.port) == (count + 2) * BATCH
    return _Cost(spent / count / BATCH, bare / count / BATCH, grown)


def _row(what: str, cost: _Cost, at_least: float | None) -> Row:
    spent, bare, _ = cost
    return Row(f"Spans a CPU-second, {what}", f"{1 / spent:,.0f}", f"{1 / bare:,.0f}", bare / spent, at_least)


def _growth(usual: _Cost, count: int) -> Iterator[Row]:
    tenfold = _cost(10 * count)
    small, large = usual.spent * count * BATCH, tenfold.spent * 10 * count * BATCH
    yield Row("CPU for 10 times the spans", f"{large:.2f} s", f"{small:.2f} s", large / small, at_most=12)
    small, large = usual.megabytes, tenfold.megabytes
    yield Row("Memory taken by 10 times the spans", f"{large:.0f} MB", f"{small:.0f} MB", large / small, at_most=10)


def measure() -> Iterator[Row]:
    usual = _cost(_USUAL)
    yield _row("200 runs in each batch, 1 sender", usual, 0.15)
    yield _row("the same, 8 senders", _cost(80, senders=8), 0.15)
    yield _row("10 runs in each batch, 1 sender", _cost(80, runs=10), 0.15)
    yield _row("as the first, 1 M events stored", _cost(80, prepare=lambda to: store_events(to, 1_000_000)), 0.075)
    yield from _growth(usual, _USUAL)
