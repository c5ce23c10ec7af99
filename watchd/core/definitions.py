"""How a task defines its outcome, progress and reachability. `watchd.probes` runs these."""

from typing import Annotated, Literal

from pydantic import Tag

from watchd.core.model import Command, HttpUrl, Model, Period, one_of


class FileOutcome(Model):
    file: str
    contains: str | None = None
    fresh: bool = True


class CommandOutcome(Model):
    command: Command
    timeout: Period = 60


class GitProgress(Model):
    git: Literal["commits"]


class CommandProgress(Model):
    command: Command
    direction: Literal["up", "down"] = "up"
    timeout: Period = 60


class CommandReachable(Model):
    command: Command
    timeout: Period = 10


class HttpReachable(Model):
    http: HttpUrl
    timeout: Period = 10


Predicate = Annotated[
    Annotated[FileOutcome, Tag("<file>")] | Annotated[CommandOutcome, Tag("<command>")],
    one_of("file", "command"),
]
ProgressDefinition = Annotated[
    Annotated[GitProgress, Tag("<git>")] | Annotated[CommandProgress, Tag("<command>")],
    one_of("git", "command"),
]
Reachable = Annotated[
    Annotated[HttpReachable, Tag("<http>")] | Annotated[CommandReachable, Tag("<command>")],
    one_of("http", "command"),
]
