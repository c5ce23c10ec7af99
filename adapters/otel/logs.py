"""OTLP log records, from JSON or protobuf, for the adapters of runtimes that log their usage."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from watchd.core.events import Event
from watchd.errors import BadInputError


@dataclass(frozen=True, slots=True)
class LogRecord:
    at: float | None
    body: object
    attributes: Mapping[str, object]  # the resource's and its own; scalars only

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


def from_json(body: bytes) -> Iterator[LogRecord | None]:
    """None stands for a malformed record, which must not cost the rest of the batch."""
    try:
        groups = [
            (_json_attributes(resource.get("resource") or {}), list(scope.get("logRecords") or []))
            for resource in json.loads(body or b"{}").get("resourceLogs") or []
            for scope in resource.get("scopeLogs") or []
        ]
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise BadInputError("the body is not an OTLP/JSON logs request") from None
    for shared, records in groups:
        for record in records:
            try:
                at = _seconds(int(record.get("timeUnixNano") or 0))
                yield LogRecord(at, _json_scalar(record.get("body")), shared | _json_attributes(record))
            except (ValueError, AttributeError, TypeError, OverflowError):
                yield None


def from_protobuf(body: bytes) -> Iterator[LogRecord | None]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    try:
        request = ExportLogsServiceRequest.FromString(body)
    except DecodeError:
        raise BadInputError("the body is not an OTLP/protobuf logs request") from None
    for resource in request.resource_logs:
        shared = {pair.key: _protobuf_scalar(pair.value) for pair in resource.resource.attributes}
        for record in (record for scope in resource.scope_logs for record in scope.log_records):
            own = {pair.key: _protobuf_scalar(pair.value) for pair in record.attributes}
            yield LogRecord(_seconds(record.time_unix_nano), _protobuf_scalar(record.body), shared | own)


def _seconds(nanoseconds: int) -> float | None:
    return nanoseconds / 1e9 if 0 < nanoseconds < 2**64 else None


def _scalar(value: object) -> object:
    return value if isinstance(value, str | int | float) else None


def _json_scalar(value: object) -> object:
    return _scalar(next(iter(value.values()), None)) if isinstance(value, dict) else None


def _json_attributes(holder: Any) -> dict[str, object]:
    pairs = (pair for pair in holder.get("attributes") or [] if isinstance(pair, dict))
    return {str(pair.get("key")): _json_scalar(pair.get("value")) for pair in pairs}


def _protobuf_scalar(value: Any) -> object:
    kind = value.WhichOneof("value")
    return _scalar(getattr(value, kind)) if kind else None
