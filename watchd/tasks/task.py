"""A task: which runs it covers, what they promise, and who hears of them."""

from datetime import tzinfo
from functools import cached_property
from math import inf
from pathlib import Path, PurePath
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from watchd.privacy.redactor import version_of
from watchd.tasks.cap import Cap
from watchd.tasks.matching import Match
from watchd.tasks.probes import CommandOutcome, CommandReachable, JudgeOutcome, Predicate, ProgressDefinition, Reachable
from watchd.tasks.recovery import Recovery
from watchd.tasks.schedule import Schedule
from watchd.tasks.types import ConfigPath, Dollars, Duration, Model, NodeName, Period

_TIME_LIMITS = {"window", "startup", "heartbeat", "wait_due", "tool_timeout"}
THRESHOLDS = _TIME_LIMITS | {"monotonic", "max_idle_cost_usd", "budget_usd"}
_LONG_COMMAND_S = 600
RUNTIME = CommandReachable(command=["runtime"])  # stands for asking the runtime itself, and is never run


def service_id(task: str | None) -> str:
    """What the service of an `always_on` task is called on its own host."""
    return f"{task}:service"


class Task(Model):
    match: Match | None = None
    owner: str | None = None
    escalate_to: str | None = None
    mode: Literal["observe", "notify", "recover"] = "notify"
    policy: str = "default"
    node: NodeName | None = None
    workdir: ConfigPath | None = None
    env: dict[str, str] = Field(default_factory=dict)

    always_on: bool = False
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
    remind: Period | None = None
    settle: Duration = 0
    hold: Duration = Field(10, le=60)
    expire: Period = 86400
    max_idle_cost_usd: Dollars = 5
    budget_usd: Dollars | None = None
    cap: Cap | None = None

    @field_validator("outcome", mode="before")
    @classmethod
    def _one_or_many(cls, outcome: object) -> object:
        return [outcome] if isinstance(outcome, dict) else outcome

    @cached_property
    def interval(self) -> float:
        return self.every or min(max(self.window / 5, 1), 60)

    @cached_property
    def directory(self) -> Path | None:
        """Where it works, if no run says where."""
        matched = self.match.workdir if self.match else None
        return self.workdir or (None if "*" in str(matched) else matched)

    @property
    def runtime(self) -> str:
        """Empty if its `match` names none."""
        return (self.match.runtime if self.match else None) or ""

    @property
    def names_a_directory(self) -> bool:
        return bool(self.workdir or (self.match and self.match.workdir))

    def covers(self, directory: str | Path) -> bool:
        """Whether that directory is the task's own, or lies under it."""
        if self.workdir:
            return PurePath(directory).is_relative_to(self.workdir)
        return bool(self.match and self.match.covers(directory))

    @property
    def zone(self) -> tzinfo | None:
        """In which a run's date is taken. None is this host's."""
        return ZoneInfo(self.schedule.timezone) if self.schedule else None

    @cached_property
    def startup_s(self) -> float:
        return self.window if self.startup is None else self.startup

    def notify_after_for(self, *, may_be_answered: bool) -> float:
        """By default, an approval that watchd cannot see has time for its command to end."""
        return _LONG_COMMAND_S if may_be_answered and "notify_after" not in self.model_fields_set else self.notify_after

    @cached_property
    def pins(self) -> list[str]:
        return [pin for each in self.outcome if isinstance(each, CommandOutcome | JudgeOutcome) for pin in each.pin]

    @cached_property
    def has_judge(self) -> bool:
        return any(isinstance(each, JudgeOutcome) for each in self.outcome)

    @cached_property
    def progress_version(self) -> str | None:
        return version_of(self.progress.model_dump(exclude_defaults=True)) if self.progress else None

    @cached_property
    def outcome_version(self) -> str | None:
        return version_of([each.model_dump(exclude_defaults=True) for each in self.outcome]) if self.outcome else None

    @cached_property
    def thresholds_version(self) -> str:
        return version_of(self.model_dump(include={*THRESHOLDS, "settle", "schedule"}))[:6]

    @cached_property
    def reachable_version(self) -> str | None:
        return version_of(self.reachable.model_dump(exclude_defaults=True)) if self.reachable else None

    def version_for(self, probe: str) -> str | None:
        return {"progress": self.progress_version, "reachable": self.reachable_version}.get(probe, self.outcome_version)

    @property
    def actions_version(self) -> str | None:
        """Only if a worker on another host defines them."""
        return None

    @property
    def differing_check(self) -> str | None:
        """One that such a worker defines otherwise than the daemon does."""
        return None

    @cached_property
    def of_instance(self) -> "Task":
        """These five are `always_on`, as it applies to each kind of record. Only the service has a time to start."""
        return self.but(startup=0)

    @cached_property
    def of_crashed_instance(self) -> "Task":
        """Another instance has taken its place, and an action might disturb that one."""
        return self.of_instance.but(recovery=Recovery())

    @cached_property
    def of_hosted_run(self) -> "Task":
        """A server that hosts runs has promised no events, so its answer stands for the heartbeat."""
        return self.but(startup=0, heartbeat=None)

    @cached_property
    def of_service(self) -> "Task":
        """Unless `startup` says how long a restart takes, that follows the task's pace."""
        startup = min(self.interval, self.heartbeat or inf, 60) if self.startup is None else self.startup
        return self.but(outcome=[], progress=None, cap=None, heartbeat=None, startup=startup)

    @cached_property
    def of_hosted_service(self) -> "Task":
        return self.of_service.but(reachable=self.reachable or RUNTIME)

    def but(self, **changes: Any) -> "Task":
        """A copy with other values, and without what was cached from the old ones."""
        keys = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self).model_construct(self.model_fields_set | changes.keys(), **keys | changes)
