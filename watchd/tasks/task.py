"""Tasks, and which one a run belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Literal

from pydantic import Field, field_validator

from watchd.privacy.hashing import version_of
from watchd.rules.policy import Policy
from watchd.runs.record import RunRecord
from watchd.tasks.probes import CommandOutcome, JudgeOutcome, Predicate, ProgressDefinition, Reachable
from watchd.tasks.recovery import Recovery
from watchd.tasks.schedule import Schedule
from watchd.tasks.types import Conditions, ConfigPath, Dollars, Duration, Model, NodeName, Period

THRESHOLDS = {
    "window",
    "startup",
    "heartbeat",
    "wait_due",
    "tool_timeout",
    "monotonic",
    "max_idle_cost_usd",
    "budget_usd",
}


class Match(Conditions):
    runtime: str | None = None
    workdir: ConfigPath | None = None
    host: str | None = None
    interactive: bool | None = None
    labels: dict[str, str] = Field(default_factory=dict)

    @field_validator("runtime")
    @classmethod
    def _as_adapters_are_named(cls, runtime: str | None) -> str | None:
        return runtime and runtime.lower().replace("-", "_")

    def holds_for(self, run: RunRecord) -> bool:
        return (
            self.runtime in (None, run.runtime)
            and self.host in (None, run.host)
            and self.interactive in (None, run.interactive)
            and self.labels.items() <= run.labels.items()
            and (self.workdir is None or PurePath(run.workdir or "").is_relative_to(self.workdir))
        )


class Task(Model):
    match: Match | None = None
    owner: str | None = None
    escalate_to: str | None = None
    mode: Literal["observe", "notify", "recover"] = "notify"
    policy: str = "default"
    node: NodeName | None = None
    workdir: ConfigPath | None = None
    env: dict[str, str] = Field(default_factory=dict)

    schedule: Schedule | None = None
    progress: ProgressDefinition | None = None
    outcome: list[Predicate] = Field(default_factory=list)
    reachable: Reachable | None = None
    monotonic: bool = True
    recovery: Recovery = Field(default_factory=lambda: Recovery())

    window: Period = 900
    every: Period | None = None
    startup: Duration | None = None
    heartbeat: Period | None = None
    wait_due: Period = 3600
    tool_timeout: Period = 1800
    notify_after: Duration = 60
    settle: Duration = 0
    hold: Duration = Field(10, le=60)
    expire: Period = 86400
    max_idle_cost_usd: Dollars = 5
    budget_usd: Dollars | None = None

    @field_validator("outcome", mode="before")
    @classmethod
    def _one_or_many(cls, outcome: object) -> object:
        return [outcome] if isinstance(outcome, dict) else outcome

    @cached_property
    def interval(self) -> float:
        return self.every or min(max(self.window / 5, 1), 60)

    @cached_property
    def pins(self) -> list[str]:
        return [pin for each in self.outcome if isinstance(each, CommandOutcome | JudgeOutcome) for pin in each.pin]

    @cached_property
    def progress_version(self) -> str | None:
        return version_of(self.progress.model_dump(exclude_defaults=True)) if self.progress else None

    @cached_property
    def outcome_version(self) -> str | None:
        return version_of([each.model_dump(exclude_defaults=True) for each in self.outcome]) if self.outcome else None

    @cached_property
    def thresholds_version(self) -> str:
        return version_of(self.model_dump(include={*THRESHOLDS, "settle", "schedule"}))[:6]

    def but(self, **changes: Any) -> "Task":
        """A copy with other values, and without what was cached from the old ones."""
        return Task.model_construct(**{name: getattr(self, name) for name in Task.model_fields} | changes)

    def directory_for(self, run: RunRecord) -> Path | None:
        """Where probes and actions run. A directory from evidence is trusted only under `match.workdir`."""
        if self.workdir:
            return self.workdir
        if run.missed:
            return self.match.workdir if self.match else None
        trusted = run.local and self.match and self.match.workdir and self.match.holds_for(run)
        return Path(run.workdir) if trusted and run.workdir else None

    def takes_claims_from(self, run: RunRecord) -> bool:
        """A person's chat turn is not a promise of the task's outcome, unless someone said that it is."""
        named = run.task is not None and run.task == run.named_task
        return not run.interactive or named or bool(self.match and self.match.interactive)


@dataclass(frozen=True)
class Catalog:
    tasks: Mapping[str, Task]
    defaults: Task
    policies: Mapping[str, Policy]

    def assign(self, run: RunRecord) -> None:
        """A run that names a task gets that task or none; any other gets the first that matches."""
        if run.named_task is not None:
            task = self.tasks.get(run.named_task)
            fits = task and (run.missed or task.match is None or task.match.holds_for(run))
            run.task = run.named_task if fits else None
        else:
            matching = (name for name, task in self.tasks.items() if task.match and task.match.holds_for(run))
            run.task = next(matching, None)

    def task_of(self, run: RunRecord) -> Task:
        return self.tasks.get(run.task or "", self.defaults)

    def policy_of(self, run: RunRecord) -> Policy:
        return self.policies[self.task_of(run).policy]
