"""Walks a protobuf message field by field, where the library's all or nothing will not do."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from watchd.adapter import BadInputError
from watchd.adapter.jsonlines import MAX_VALUES

from .records import MAX_RECORDS, TOO_MANY_RECORDS, Export

_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_VARINT, _DELIMITED = 0, 2
_RECORD_DEPTH = 3  # below its resource and its scope
_MAX_OUTER = 5 * MAX_RECORDS  # records, with their resources, scopes and resources' attributes


def salvage(message: Any, data: memoryview, export: Export) -> None:
    """The library refuses a whole message for one bad string. This fills `message` with the rest.

    What is lost is counted in `export`. Raises `DecodeError` if the message's own framing is broken.
    """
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
                export.reject()


def refuse_crowded(descriptor: Any, body: bytes) -> None:
    """The library builds all of a message at once, and two bytes can take over a hundred in memory."""
    # Walking is slow, and a field takes two bytes at least, so only what could pass a limit is counted.
    deepest = math.inf if len(body) > 2 * MAX_VALUES else _RECORD_DEPTH
    count = outer = 0
    unread = [(descriptor, memoryview(body), 1)] if len(body) > 2 * _MAX_OUTER else []
    while unread:
        descriptor, data, depth = unread.pop()
        with contextlib.suppress(DecodeError):  # decoding deals with that
            for number, _, content in _fields(data):
                count += 1
                if (field := descriptor.fields_by_number.get(number)) and field.message_type:
                    outer += depth <= _RECORD_DEPTH and field.is_repeated
                    if content and depth < deepest:
                        unread.append((field.message_type, content, depth + 1))
        if outer > _MAX_OUTER:
            raise BadInputError(TOO_MANY_RECORDS)
        if count > MAX_VALUES:
            raise BadInputError(f"more than the limit of {MAX_VALUES:,} protobuf fields in one request")


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, its bytes, and its bytes without the tag and the length."""
    end = count = 0
    while (start := end) < len(data):
        if (count := count + 1) > 2 * MAX_RECORDS:
            raise BadInputError(TOO_MANY_RECORDS)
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
    if start < len(data) and data[start] < 0x80:
        return data[start], start + 1
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise DecodeError
