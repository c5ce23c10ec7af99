"""Protobuf refuses a whole message for one bad string. This rebuilds the message without its bad parts."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from .records import Export

_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_VARINT, _DELIMITED = 0, 2


def salvage(message: Any, data: memoryview, export: Export) -> None:
    """Fills `message`, and counts what is lost in `export`. Raises `DecodeError` if its own framing is broken."""
    for number, whole, content in list(_fields(data)):
        try:
            message.MergeFrom(type(message).FromString(bytes(whole)))
        except DecodeError:
            field = message.DESCRIPTOR.fields_by_number.get(number)
            # Values nest without limit, so a bad one goes whole.
            if not (field and field.message_type) or field.message_type.name in ("KeyValue", "AnyValue"):
                export.ignored += 1
                continue
            part = getattr(message, field.name)
            try:
                salvage(part.add() if field.is_repeated else part, content, export)
            except DecodeError:
                if not field.is_repeated:
                    raise  # a span whose status is unreadable must not pass for a clean one
                del part[-1]
                export.rejected += 1


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, its bytes, and its bytes without the tag and the length."""
    end = 0
    while (start := end) < len(data):
        tag, content = _varint(data, start)
        if tag & 7 == _VARINT:
            _, end = _varint(data, content)
        elif tag & 7 == _DELIMITED:
            size, content = _varint(data, content)
            end = content + size
        else:
            end = content + _FIXED_SIZES.get(tag & 7, len(data))
        if end > len(data) or not tag >> 3:
            raise DecodeError
        yield tag >> 3, data[start:end], data[content:end]


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise DecodeError
