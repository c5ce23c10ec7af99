"""OTLP log records, for the adapters of runtimes that log their usage."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from watchd.adapter import Event


@dataclass(frozen=True, slots=True)
class LogRecord:
    at: float | None
    body: object
    attributes: Mapping[str, object]  # the resource's and its own; scalars only
    trace: str | None = None

    def text(self, key: str) -> str | None:
        value = self.attributes.get(key)
        return str(value) if value else None

    def number(self, key: str) -> float | None:
        """Senders write numbers as numbers or as text, by version and by field."""
        try:
            value = float(str(self.attributes.get(key)))
        except ValueError:
            return None
        return value if math.isfinite(value) and 0 <= value < 1e15 else None


@runtime_checkable
class LogReader(Protocol):
    def read_log(self, record: LogRecord) -> Iterable[Event]: ...
