"""Which runs a task is for, and how the first such task is found among many."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Protocol

from pydantic import Field, field_validator

from watchd.tasks.types import Conditions, ConfigPath


class Described(Protocol):
    """What a run has said of itself."""

    runtime: str
    workdir: str | None
    host: str | None
    interactive: bool
    labels: dict[str, str]


@lru_cache(1024)
def _names_in(directory: str | Path | None) -> tuple[str, ...]:
    return PurePath(directory or "").parts


class Match(Conditions):
    """A run must satisfy every key that you give, even if it names the task. The first task that fits gets the run."""

    runtime: str | None = None
    """The runtime that the run comes from, written as under `sources`, such as `claude_code`."""
    workdir: ConfigPath | None = None
    """The run works in this folder, or below it. A `*` stands for any part of one name, as in `/srv/trees/*`."""
    host: str | None = None
    """The name of the host that the run reports from."""
    interactive: bool | None = None
    """With `true`, only sessions that a person is using fit, and each of their turns has its outcome checked.
    With `false`, only the other runs fit."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels that the run must have, with exactly these values."""

    @field_validator("runtime")
    @classmethod
    def _as_adapters_are_named(cls, runtime: str | None) -> str | None:
        return runtime and runtime.lower().replace("-", "_")

    def fits(self, run: Described) -> bool:
        return not any(self.keys_failed_by(run))

    def keys_failed_by(self, run: Described) -> Iterator[str]:
        if self.runtime not in (None, run.runtime):
            yield "runtime"
        if self.host not in (None, run.host):
            yield "host"
        if self.interactive not in (None, run.interactive):
            yield "interactive"
        for name, value in self.labels.items():
            if run.labels.get(name) != value:
                yield f"labels.{name}"
        if self.workdir is not None and not self.covers(run.workdir):
            yield "workdir"

    def covers(self, directory: str | Path | None) -> bool:
        """Whether it is the one that `workdir` names, or lies under it. `*` stands for any part of one name."""
        if self.workdir is None:
            return False
        wanted = self.workdir.parts
        names = _names_in(directory)[: len(wanted)]
        if len(names) != len(wanted) or ".." in names:
            return False
        patterns = (each.replace("[", "[[]").replace("?", "[?]") for each in wanted)
        return names == wanted or all(map(fnmatchcase, names, patterns))

    @property
    def key(self) -> tuple[str, ...]:
        """One thing that every run which fits must have: the start of a directory, a label, or a host."""
        if self.workdir:
            return tuple(takewhile(lambda name: "*" not in name, self.workdir.parts))
        return next(iter(self.labels.items()), (self.host,) if self.host else ())


class Matches:
    """Each is filed under its key, so a run is compared with only a few."""

    def __init__(self, by_task: Mapping[str, Match]) -> None:
        self._by_key: dict[tuple[str, ...], list[tuple[int, str, Match]]] = {}
        for place, (task, match) in enumerate(by_task.items()):
            self._by_key.setdefault(match.key, []).append((place, task, match))
        self._lengths = {len(key) for key in self._by_key}

    def first_for(self, run: Described) -> str | None:
        names = _names_in(run.workdir)
        keys = {*[names[:length] for length in self._lengths], *run.labels.items(), (run.host or "",)}
        for _, task, match in sorted([each for key in keys for each in self._by_key.get(key, ())]):
            if match.fits(run):
                return task
        return None
