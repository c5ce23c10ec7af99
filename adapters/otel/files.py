"""Recorded OTLP: the file exporter's JSON lines, one JSON request, or one protobuf request."""

import re
from collections.abc import Iterator
from pathlib import Path

from watchd.adapter import BadInputError, jsonlines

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
    return _json(path) if _OTLP_JSON.search(head) else None


def _protobuf(path: Path) -> Iterator[Export]:
    """The bytes do not say which signal they are, so the name must."""
    signal: Signal = next((each for each in wire_json.LAYOUT if each in path.name), "traces")
    try:
        if len(body := jsonlines.read_bytes(path)) > jsonlines.MAX_SIZE:
            raise BadInputError(jsonlines.TOO_LONG)
        yield decode(signal, body, protobuf=True)
    except BadInputError as error:
        raise BadInputError(f"{path}: {str(error).removeprefix('the body is ')}") from None


def _json(path: Path) -> Iterator[Export]:
    bad = Export()

    def note(error: jsonlines.BadJsonError) -> None:
        if "not valid JSON" not in str(error):  # a limit, which a count would not explain
            raise error
        bad.rejected += 1

    with jsonlines.open_text(path) as file:
        for line, request in jsonlines.values(file, note):
            try:
                yield from [wire_json.read(signal, request) for signal in wire_json.LAYOUT]
            except (AttributeError, TypeError):
                bad.rejected += 1
            except BadInputError as error:
                raise BadInputError(f"{path}: line {line}: {error}") from None
    yield bad
