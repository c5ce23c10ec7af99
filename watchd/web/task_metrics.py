"""Each task's series. This route names tasks, so it takes a token.

All are gauges, read from what is stored. A counter would have to fall when a nudge turns a failure into `complete`, or
when old results are deleted, and each node would count for itself.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

import structlog
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from watchd.daemon.service import Daemon
from watchd.engine.engine import Engine
from watchd.errors import StoreError, UnavailableError
from watchd.runs.identity import Catalog
from watchd.store.database import snapshot
from watchd.store.open_runs import INCIDENT
from watchd.store.task_figures import TaskFigures
from watchd.views import BY_ATTENTION
from watchd.web.access import Access

log = structlog.get_logger()

MAX_UNLISTED = 100  # tasks with a label of their own that the daemon's config does not list
_NONE, _OTHER = "(no task)", "(other)"
_RESULTS = ("complete", "false_success", "failed", "unverified")
# Each series, with its help and any label besides `task`.
_SERIES = {
    "runs": ("Open runs.", "state"),
    "open_incidents": ("Incidents that have not closed.",),
    "turns_24h": ("Turns that finished in the last 24 hours.", "result"),
    "actions_24h": ("Actions in those turns.",),
    "recovered_24h": ("Those turns that were complete after an action.",),
    "unknown_cost_24h": ("Those turns whose cost is unknown.",),
    "cost_usd_24h": ("What those turns cost.",),
    "wasted_usd_24h": ("What the false successes and the failed among them cost.",),
    "spent_usd_24h": ("Spending in the last 24 hours as cap.day_usd counts it, with turns under way.",),
    "cap_usd_24h": ("The task's cap.day_usd.",),
    "last_complete_timestamp_seconds": ("When the latest complete turn ended.",),
}
_OF_A_REPORT = ("actions", "recovered", "unknown_cost", "cost_usd", "wasted_usd")


@dataclass(frozen=True)
class InMemory:
    """Taken on the engine's thread, which evidence waits for, so all else is done later."""

    runs: Counter[tuple[str | None, str]]  # by task and state
    incidents: Counter[str | None]
    catalog: Catalog
    of_workers: list[Catalog]


def in_memory(engine: Engine) -> InMemory:
    memory = InMemory(Counter(), Counter(), engine.catalog, list(engine.catalog.of_workers.values()))
    for (task, state, flags), count in engine.open.tally().items():
        memory.runs[task, state] += count
        memory.incidents[task] += count if flags & INCIDENT else 0
    return memory


def _day_caps(memory: InMemory) -> dict[str | None, float]:
    """For every task of the daemon or of a worker. Where hosts differ, the lowest is the first to stop a run."""
    caps: dict[str | None, float] = {}
    for catalog in (memory.catalog, *memory.of_workers):
        for name, task in (*catalog.tasks.items(), (None, catalog.defaults)):
            own = task.cap.day_usd if task.cap else None
            caps[name] = min(caps.get(name, inf), inf if own is None else own)
    return caps


def _labels(listed: Collection[str], offered: set[str | None], active: set[str | None]) -> dict[str | None, str]:
    """Workers can bring any number of names. Every node chooses the same ones, those with runs first."""
    unlisted = [name for name in offered | active if name is not None and name not in listed]
    unlisted.sort(key=lambda name: (name not in active, name))
    labels: dict[str | None, str] = {name: name for name in (*listed, *unlisted[:MAX_UNLISTED])}
    return labels | dict.fromkeys(unlisted[MAX_UNLISTED:], _OTHER) | {None: _NONE}


class _Series(Collector):
    def __init__(self, memory: InMemory, stored: TaskFigures, now: float) -> None:
        self._values: dict[str, dict[tuple[str, ...], float]] = {name: {} for name in _SERIES}
        day, caps = stored.of_the_day(now), _day_caps(memory)
        active = {*day, *(task for task, _ in memory.runs)}
        labels = _labels(memory.catalog.tasks, set(caps), active)
        self._folded = sum(label == _OTHER for label in labels.values())
        for task, label in labels.items():
            if label != _OTHER or task in active:
                self._add_counts(label, task, memory, day.get(task, {}))
            if label != _OTHER:
                self._add("spent_usd_24h", stored.spent(task, now), label)
                self._add("cap_usd_24h", cap if (cap := caps.get(task, inf)) < inf else None, label)
                self._add("last_complete_timestamp_seconds", stored.last_complete(task), label)

    def _add_counts(self, label: str, task: str | None, memory: InMemory, figures: Mapping[str, Any]) -> None:
        for state in BY_ATTENTION:
            self._add("runs", memory.runs[task, state], label, state)
        self._add("open_incidents", memory.incidents[task], label)
        for result in _RESULTS:
            self._add("turns_24h", figures.get(result, 0), label, result)
        for name in _OF_A_REPORT:
            self._add(f"{name}_24h", figures.get(name, 0), label)

    def _add(self, name: str, value: float | None, *labels: str) -> None:
        """What is unknown gets no sample, as 0 would say that it was free."""
        if value is not None:
            self._values[name][labels] = self._values[name].get(labels, 0) + value

    def collect(self) -> Iterator[Metric]:
        for name, (text, *more) in _SERIES.items():
            family = GaugeMetricFamily(f"watchd_task_{name}", text, labels=["task", *more])
            for labels, value in self._values[name].items():
                family.add_metric(labels, value)
            yield family
        yield GaugeMetricFamily("watchd_tasks_in_other", f"Tasks that share the label {_OTHER}.", self._folded)


def scrape(database: str, memory: InMemory, now: float) -> bytes:
    with snapshot(database) as db:
        series = _Series(memory, TaskFigures(db), now)
    return generate_latest(series)


def task_metrics_route(daemon: Daemon, access: Access) -> Route:
    one_at_a_time = asyncio.Lock()

    async def metrics(request: Request) -> Response:
        access.reader(request)
        if daemon.trouble:
            raise UnavailableError(daemon.trouble)
        async with one_at_a_time:
            memory = await daemon.queue.read(in_memory)
            try:
                body = await asyncio.to_thread(scrape, daemon.config.settings.database, memory, time.time())
            except StoreError as error:
                log.error("read_failed", why=str(error))
                raise UnavailableError("watchd cannot read the results: its log says why") from None
        return Response(body, media_type=CONTENT_TYPE_LATEST)

    return Route("/metrics/tasks", metrics)
