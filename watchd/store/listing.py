"""What the lists of runs and of incidents are filtered by."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import ColumnElement


@dataclass(frozen=True)
class Filters:
    task: str | None = None
    since: float | None = None
    until: float | None = None  # left out, so that periods which meet share no row

    def on(self, task: ColumnElement[str], at: ColumnElement[float]) -> Iterator[ColumnElement[bool]]:
        if self.task:
            yield task == self.task
        if self.since is not None:
            yield at >= self.since
        if self.until is not None:
            yield at < self.until
