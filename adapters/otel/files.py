"""Recorded OTLP: the file exporter's JSON lines, one JSON request, or one protobuf request."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from watchd import jsonlines
from watchd.errors import BadInputError

from . import wire_json
from .receiver import decode
from .records import Export, Signal

_OTLP_JSON = re.compile(r'^\{\s*"resource(Spans|Metrics|Logs)"\s*:', re.MULTILINE)


def read(path: Path) -> Iterator[Export] | None:
    """None if it is not such a file."""
    if path.is_dir():
        return None
    if path.name.removesuffix(".gz").endswith((".pb", ".binpb")):
        return _protobuf(path)
    with jsonlines.open_text(path) as file:
        head = file.read(65536).lstrip()
    return _json(path, whole=head.partition("\n")[0].strip() == "{") if _OTLP_JSON.search(head) else None


def _protobuf(path: Path) -> Iterator[Export]:
    """The bytes do not say which signal they are, so the name must."""
    signal: Signal = next((each for each in wire_json.LAYOUT if each in path.name), "traces")
    with jsonlines.open_binary(path) as file:
        try:
            yield decode(signal, file.read(), protobuf=True)
        except BadInputError:
            raise BadInputError(f"{path}: not an OTLP/protobuf {signal} request") from None


def _json(path: Path, *, whole: bool) -> Iterator[Export]:
    with jsonlines.open_text(path) as file:
        for text in filter(str.strip, [file.read()] if whole else file):
            try:
                request = json.loads(text)
                exports = [wire_json.read(signal, request) for signal in wire_json.LAYOUT]
            except (ValueError, AttributeError, TypeError, RecursionError):
                exports = [Export(rejected=1)]
            yield from exports
