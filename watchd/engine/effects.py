"""What must happen outside the database, once a transaction has committed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from watchd.orders import Pins, Probe
from watchd.recovery.response import Order
from watchd.runs.identity import directory_of
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task


@dataclass(frozen=True, slots=True)
class ProbeOrder:
    probe: Probe
    run: str
    task_name: str | None
    task: Task
    directory: Path | None
    since: float
    stops: int
    at: float
    started_at: float
    pins: Pins | None

    @classmethod
    def of(cls, probe: Probe, run: RunRecord, task: Task, now: float) -> "ProbeOrder":
        directory = directory_of(run, task)
        return cls(
            probe,
            run.id,
            run.task,
            task,
            directory,
            run.turn.at,
            run.turn.stops,
            now,
            run.identity.started_at,
            run.outcome.pins,
        )


@dataclass
class Effects:
    orders: list[Order] = field(default_factory=list)
    probes: list[ProbeOrder] = field(default_factory=list)
    owners: set[str] = field(default_factory=set)  # who has new notices
    lines: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # for the log
    act_by: float = float("inf")  # when the lease that the orders were decided under runs out
