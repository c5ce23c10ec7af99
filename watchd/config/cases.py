"""A policy's cases: timelines, with the states and notices that they should bring."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from watchd.config.document import read_document
from watchd.config.validation import validate
from watchd.events import DependencyKind, EndStatus, NativeKind
from watchd.orders import ProcessState
from watchd.rules.window import State
from watchd.tasks.task import Task
from watchd.tasks.types import ByFirstKey, Conditions, Duration, Model, Period

_WEEK = 7 * 86400
_MAX_SENDS = 10_000


class Send(Model):
    """An event of the case's run. `{n}` in `args` or `result` is the number of the sending, so that each differs."""

    send: NativeKind
    every: Period | None = None
    times: int = Field(1, ge=1, le=_MAX_SENDS)
    pid: int | None = None
    call: str | None = None
    name: str | None = None
    args: str | None = None
    result: str | None = None
    ok: bool = True
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    value: float | None = None
    dependency: DependencyKind = "external"
    reason: str | None = None
    due: Duration | None = None
    status: EndStatus = "ok"

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.times * (self.every or 0) > _WEEK:
            raise ValueError("a step may take a week at most")
        if self.send == "end" and not self.ok:
            raise ValueError("`ok` is for a tool: an end takes `status: error`")
        return self


class After(Model):
    after: Annotated[Duration, Field(le=_WEEK)]


class ProbeAnswers(Model):
    outcome: Literal["pass", "fail", "error"] = "fail"
    progress: float | Literal["error"] = 0
    reachable: bool = True
    process: ProcessState = "alive"


class Probes(Model):
    probes: ProbeAnswers


class Expect(Conditions):
    expect: State
    of: Literal["run", "service"] = "run"
    reason: str | None = None
    alerts: list[str] | None = None


Step = Annotated[Send | After | Probes | Expect, ByFirstKey]


class Case(Model):
    name: str
    task: Task = Field(default_factory=lambda: Task())
    timeline: list[Step] = Field(min_length=1)
    notices: list[str] | None = None

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.notices is None and not any(isinstance(step, Expect) for step in self.timeline):
            raise ValueError("this case could never fail: add an `expect` step, or `notices`")
        return self


class _Cases(Model):
    cases: list[Case] = Field(min_length=1)


def load_cases(path: Path) -> list[Case]:
    document = read_document(path, {})
    return validate(_Cases, document.data, document).cases
