"""A protobuf request's fields are counted before the library builds them."""

import pytest
from watchd.adapters.otel import wire_protobuf

from watchd.adapter import BadInputError, jsonlines


def field(number, content):
    size = len(content)
    return bytes([number << 3 | 2, *([size] if size < 128 else [size & 127 | 128, size >> 7])]) + content


@pytest.mark.parametrize("tail", [b"", b"\x0a", b"\x0a\x7f", b"\x80" * 11, b"\x02\x00"])
def test_fields_are_counted_exactly_up_to_where_a_message_breaks(monkeypatch, tail):
    attribute = field(9, field(1, b"key") + field(2, field(1, b"x" * 200)))
    span = field(2, attribute + b"\x50\x81\x01" + b"\x39" + bytes(8) + tail)  # seven fields
    body = field(1, field(2, span * 3))
    monkeypatch.setattr(wire_protobuf, "_MAX_OUTER", 5)
    monkeypatch.setattr(jsonlines, "MAX_VALUES", 23)
    assert wire_protobuf.decode("traces", body).records == 3
    monkeypatch.setattr(jsonlines, "MAX_VALUES", 22)
    with pytest.raises(BadInputError, match="22 protobuf fields"):
        wire_protobuf.decode("traces", body)
