"""What an OTLP request holds, whichever encoding it came in. These live for one request and are never stored."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from watchd.adapter import BadInputError, Event
from watchd.adapter.jsonlines import MAX_VALUES, BadJsonError, amount_field, loads

from .memory import TraceMemory

OtlpSignal = Literal["traces", "metrics", "logs"]
Attributes = Mapping[str, Any]
SpanEvent = tuple[str, Attributes]

MAX_RECORDS = 100_000
TOO_MANY_RECORDS = f"more than the limit of {MAX_RECORDS:,} spans, metrics or log records in one request"
_REMOTE_PARENT = 0x200
_NO_IDS = ("0" * 16, "0" * 32)
_LONGEST_NAME = 8192  # names are remembered between requests. Those that are stored are cut later, once scrubbed


@dataclass(slots=True)
class Span:
    trace: str
    id: str
    parent: str
    flags: int
    start: float
    end: float
    failed: bool
    scope: str
    resource: Attributes
    attributes: Attributes
    events: Callable[[], list[SpanEvent]]  # read on demand: some frameworks put the whole history in them

    @property
    def is_whole(self) -> bool:
        """A span with no end has not finished, whatever else it says."""
        return is_id(self.trace, 32) and is_id(self.id, 16) and 0.0 <= self.start < 2e10 and 0.0 < self.end < 2e10

    @property
    def is_root(self) -> bool:
        """Whether it is the outermost span of its process."""
        return not self.parent or bool(self.flags & _REMOTE_PARENT)


@dataclass(slots=True)
class Beat:
    """One export of metrics. Their values are not read."""

    scope: str
    resource: Attributes
    at: float | None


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
            return amount_field(str(self.attributes.get(key)))
        except ValueError:
            return None


@dataclass
class Export:
    spans: list[Span] = field(default_factory=list)
    beats: list[Beat] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    rejected: int = 0  # records that were lost
    ignored: int = 0  # attributes that were lost from records that were kept
    records: int = 0
    begun: list[TraceMemory] = field(default_factory=list)  # the traces whose first events it has given
    _log_attributes: int = 0  # each record gets a copy of its resource's

    def note_stored(self) -> None:
        """Call it once all its events are committed. Until then, later requests repeat its traces' first events."""
        for trace in self.begun:
            trace.stored_at = trace.latest_at

    def add_span(self, span: Span) -> None:
        if span.is_whole:
            self._count()
            self.spans.append(span)
        else:
            self.reject()

    def add_beat(self, beat: Beat) -> None:
        self._count()
        self.beats.append(beat)

    def add_log(self, nanoseconds: int, trace: str, body: object, attributes: Attributes) -> None:
        self._count()
        self._log_attributes += len(attributes)
        if self._log_attributes > MAX_VALUES:
            raise BadInputError(f"more than the limit of {MAX_VALUES:,} attributes of log records in one request")
        scalars = {key: value for key, value in attributes.items() if isinstance(value, str | int | float)}
        self.logs.append(LogRecord(seconds(nanoseconds), body, scalars, trace if is_id(trace, 32) else None))

    def reject(self) -> None:
        self._count()
        self.rejected += 1

    def _count(self) -> None:
        self.records += 1
        if self.records > MAX_RECORDS:
            raise BadInputError(TOO_MANY_RECORDS)


@runtime_checkable
class SpanReader(Protocol):
    """An adapter that reads the spans of one instrumentation scope itself."""

    scope: str

    def read_spans(self, spans: Iterable[Span]) -> Iterable[Event]: ...


@runtime_checkable
class LogReader(Protocol):
    """An adapter whose runtime logs its usage."""

    def read_log(self, record: LogRecord) -> Iterable[Event]: ...


def is_id(text: str, digits: int) -> bool:
    return len(text) == digits and text not in _NO_IDS


def seconds(nanoseconds: int) -> float | None:
    return nanoseconds / 1e9 if 0 < nanoseconds < 2**64 else None


def first(attributes: Attributes, keys: Iterable[str]) -> Any:
    """Aliases hold the same fact, so only one is read."""
    for key in keys:
        if key in attributes and (value := attributes[key]) is not None:
            return value
    return None


def parsed(value: Any, path: tuple[str, ...] = ()) -> Any:
    """JSON text as its value, so that spacing does not count. None if nothing lies at `path`."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            value = loads(value)
        except BadJsonError:
            return None if path else value
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def name(value: object) -> str | None:
    if type(value) is str:
        return value.strip()[:_LONGEST_NAME] or None
    return str(value) if type(value) is int else None


def amount(value: Any) -> float | None:
    """A count or a price. One that makes no sense is unknown, not zero."""
    if value is None:
        return None
    try:
        number = float(value) if type(value) in (int, float, str) else math.nan
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < 1e12 else None
