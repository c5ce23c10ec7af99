"""JSON as files and requests hold it: one value, an array of them, or one on each line."""

import gzip
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

_SPACE = re.compile(r"\s*")


class BadJsonError(ValueError):
    """The message names the line."""


def open_binary(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path) if path.suffix == ".gz" else path.open("rb"))


def open_text(path: Path) -> io.TextIOWrapper:
    with open_binary(path) as file:
        encoding = json.detect_encoding(file.read(4))
    return io.TextIOWrapper(open_binary(path), encoding, errors="replace")


def decode(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def values(text: str, line: int = 1) -> Iterator[tuple[int, Any]]:
    """Each value with the line on which it begins. The items of an array all have the array's line."""
    decoder, counted, first_line = json.JSONDecoder(), 0, line
    position = _skip_space(text, 0)
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            at = first_line + min(error.lineno - 1, text.rstrip().count("\n"))
            raise BadJsonError(f"line {at}: not valid JSON: {error.msg} (column {error.colno})") from None
        except (ValueError, RecursionError):
            raise BadJsonError(f"line {line}: JSON nested too deeply, or a number too long") from None
        yield from ((line, item) for item in (value if isinstance(value, list) else [value]))
        position = _skip_space(text, end)


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
