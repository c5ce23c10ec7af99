"""The JSON text of a run's record and of its events. Every commit writes both, so they are encoded with msgspec.

A record is written whole, so a later change of a default cannot change it. An event leaves out its defaults, which
are most of its fields: `tests/compatibility/test_encoding.py` pins them.
"""

from collections.abc import Iterable
from dataclasses import MISSING, fields
from operator import attrgetter
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

from watchd.events import Event
from watchd.runs.record import RunRecord

_STORED = [each for each in fields(Event) if each.name not in ("id", "origin")]  # `seen` has their hashes
_stored_values = attrgetter(*(each.name for each in _STORED))
# msgspec leaves out defaults only for a struct, and `Event` is public as a dataclass.
_StoredEvent = msgspec.defstruct(
    "StoredEvent",
    [(each.name, Any, None if each.default is MISSING else each.default) for each in _STORED],
    omit_defaults=True,
)
# An adapter may give a subclass of `str` or `float`, or 3.0 for 3.
_ENCODER = msgspec.json.Encoder(enc_hook=to_jsonable_python)
_RUN = msgspec.json.Decoder(RunRecord, strict=False)
_ARRIVAL = msgspec.json.Decoder(tuple[float, list[Event]], strict=False)


def encode(run: RunRecord) -> str:
    return _ENCODER.encode(run).decode()


def decode(text: str) -> RunRecord:
    return _RUN.decode(text)


def encode_events(at: float, events: Iterable[Event]) -> str:
    """Those of one run that arrived together."""
    return _ENCODER.encode((at, [_StoredEvent(*_stored_values(event)) for event in events])).decode()


def decode_events(text: str | bytes) -> tuple[float, list[Event]]:
    return _ARRIVAL.decode(text)
