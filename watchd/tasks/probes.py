"""How a task defines its outcome, progress and reachability. `watchd.worker.probes` runs these."""

from typing import Annotated, Literal, Self

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from watchd.tasks.types import ByFirstKey, Command, Conditions, HttpUrl, Model, Period, expand_home


def _json_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except JMESPathError:
        raise ValueError('not a JMESPath expression: write it like jobs[0].state, or "odd-key".count') from None
    return path


def _file_name(name: str) -> str:
    if "\0" in name:
        raise ValueError("a file's name cannot hold a NUL character")
    expand_home(name)
    return name


Text = Annotated[str, Field(min_length=1)]
FileName = Annotated[Text, AfterValidator(_file_name)]
JsonPath = Annotated[str, AfterValidator(_json_path)]
# What messages call a predicate. It changes no answer, so it is left out of the outcome's version.
Name = Annotated[Text | None, Field(exclude=True)]
Direction = Literal["up", "down"]


class _File(Model):
    file: FileName


class HttpProbe(Model):
    http: HttpUrl
    # Left out of the definition's version, which is exported: headers hold secrets.
    headers: dict[str, str] = Field(default_factory=dict, exclude=True)
    timeout: Period = 10


class Content(Conditions):
    """What a file or a reply must hold."""

    contains: Text | None = None
    json_path: JsonPath | None = Field(None, alias="json")
    equals: str | None = None
    at_least: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _something_to_compare(self) -> Self:
        if self.json_path is None and (self.equals, self.at_least, self.at_most) != (None, None, None):
            raise ValueError("`equals`, `at_least` and `at_most` compare a JSON value: name it with `json`")
        return self


class FileOutcome(Content, _File):
    fresh: bool = True
    min_size: ByteSize | None = None
    count: int = Field(1, ge=1)  # of the files that match a pattern
    name: Name = None


class HttpOutcome(Content, HttpProbe):
    status: int | None = Field(None, ge=100, le=599)
    name: Name = None


class GitOutcome(Model):
    git: Literal["new_commit", "clean", "pushed"]
    name: Name = None


class CommandOutcome(Model):
    command: Command
    timeout: Period = 60
    pin: list[FileName] = Field(default_factory=list)
    name: Name = None


class JudgeOutcome(Model):
    judge: Command
    rubric: Text | None = None
    min_confidence: float = Field(0.8, ge=0, le=1)
    timeout: Period = 120
    pin: list[FileName] = Field(default_factory=list)
    name: Name = None


Predicate = Annotated[FileOutcome | HttpOutcome | GitOutcome | CommandOutcome | JudgeOutcome, ByFirstKey]


class GitProgress(Model):
    git: Literal["commits", "changes"]


class CommandProgress(Model):
    command: Command
    json_path: JsonPath | None = Field(None, alias="json")
    direction: Direction = "up"
    timeout: Period = 60


class FileProgress(_File):
    json_path: JsonPath | None = Field(None, alias="json")
    measure: Literal["number", "lines", "size"] = "number"
    direction: Direction = "up"

    @model_validator(mode="after")
    def _one_measure(self) -> Self:
        if self.json_path and self.measure != "number":
            raise ValueError(f"`json` reads a number, and `measure` asks for {self.measure}: keep one")
        return self


class HttpProgress(HttpProbe):
    json_path: JsonPath | None = Field(None, alias="json")
    direction: Direction = "up"


class JunitProgress(Model):
    junit: FileName


def _name_is_a_file(milestone: object) -> object:
    return {"file": milestone} if isinstance(milestone, str) else milestone


class MilestoneProgress(Model):
    milestones: list[Annotated[Predicate, BeforeValidator(_name_is_a_file)]] = Field(min_length=1)


ProgressDefinition = Annotated[
    GitProgress | CommandProgress | FileProgress | HttpProgress | JunitProgress | MilestoneProgress, ByFirstKey
]


class CommandReachable(Model):
    command: Command
    timeout: Period = 10


Reachable = Annotated[HttpProbe | CommandReachable, ByFirstKey]
