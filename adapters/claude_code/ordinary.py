"""The two kinds of line that make up most of a transcript: a reply that goes on with its work, and a tool's result.

Only the fields below are decoded. A line in which one has another type is not ordinary, and is read in full.
"""

# The names are Claude Code's.
# ruff: noqa: N815

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from watchd.adapter.model_call import ModelCall

from .records import tier_of

_LONGEST = 2**20  # the limits on JSON apply only to longer lines, and no other thread can run during a decoding
_Count = Annotated[int, Meta(ge=0, lt=10**15)]
_Text = Annotated[str, Meta(min_length=1)]


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: _Count = 0


class Usage(Struct, gc=False):
    input_tokens: _Count
    output_tokens: _Count
    cache_read_input_tokens: _Count = 0
    cache_creation_input_tokens: _Count = 0
    cache_creation: CacheWrites | None = None
    speed: str | None = None

    def as_call(self, model: str) -> ModelCall:
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        long_lived = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        total, tier = self.input_tokens + read + written, self.speed and tier_of(self.speed)
        return ModelCall(model, None, tier or None, total, self.output_tokens, read, written, long_lived)


class Text(Struct, tag="text", gc=False):
    pass


class Thinking(Struct, tag="thinking", gc=False):
    pass


class Call(Struct, tag="tool_use", gc=False):
    id: str
    name: str
    input: Any = None


class Reply(Struct, gc=False):
    id: str
    model: _Text
    usage: Usage
    content: tuple[Text | Thinking | Call]  # each block has a line of its own
    stop_reason: Literal["tool_use"] | None = None


class Result(Struct, gc=False):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Any = None
    is_error: bool = False


class Results(Struct, gc=False):
    content: tuple[Result]


class Detail(Struct, gc=False):
    """It is not ordinary if it tells of work that goes on in the background."""

    backgroundTaskId: None = None
    isAsync: None = None
    taskId: None = None


class _Line(Struct, kw_only=True, gc=False):
    timestamp: Annotated[datetime, Meta(tz=True)]
    uuid: _Text
    entrypoint: str | None = None
    isSidechain: bool = False
    agentId: str | None = None
    permissionMode: None = None
    attachment: None = None


class ReplyLine(_Line, tag="assistant"):
    message: Reply
    requestId: str | None = None


class ResultLine(_Line, tag="user"):
    message: Results
    toolUseResult: Detail | str | list[Any] | None = None
    toolEndsTurn: None = None


_decode = msgspec.json.Decoder(ReplyLine | ResultLine).decode


def line_of(line: bytes | str) -> ReplyLine | ResultLine | None:
    try:
        return _decode(line) if len(line) <= _LONGEST else None
    except (ValueError, RecursionError):
        return None
