"""What one model span says that its call used."""

import operator
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from watchd.adapter.model_call import SELF_HOSTED, ModelCall, is_listed, names_own_server

from . import dialects
from .records import Attributes, amount, first, name

PER_DOLLAR = 10**12  # whole numbers, so that sums and differences are exact
_OLLAMA_PORT = (11434, "11434")
_NAMES, _DOLLARS = dialects.MODEL + dialects.PROVIDER, dialects.DOLLARS + dialects.DOLLARS_IN_PARTS


class Usage(NamedTuple):
    calls: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    cost: int = 0  # as reported, in parts of a dollar
    exact: int = 0  # how many of the calls have a reported cost, or are known to be self-hosted
    unreported: Mapping[ModelCall, int] = MappingProxyType({})  # the calls for the engine to estimate, counted

    def plus(self, other: "Usage") -> "Usage":
        return total([self, other])

    def minus(self, other: "Usage") -> "Usage":
        if other is NOTHING:
            return self
        taken = {call: -times for call, times in other.unreported.items()}
        return self.plus(Usage._make([*map(operator.neg, other[:-1]), taken]))

    def merged(self, other: "Usage") -> "Usage":
        """Two accounts of the same calls, either of which may be incomplete. In a tie, `other` is believed."""
        if self is NOTHING or other is NOTHING:
            return other if self is NOTHING else self
        calls, tokens_in, tokens_out = map(max, self[:3], other[:3])
        return max(other, self, key=Usage._trust_in_cost)._replace(calls=calls, input=tokens_in, output=tokens_out)

    def _trust_in_cost(self) -> tuple[int, ...]:
        estimated = any(map(is_listed, self.unreported))
        return bool(self.exact or estimated), not estimated, self.input + self.output, self.cached, self.cost


NOTHING = Usage()


def total(parts: Sequence[Usage]) -> Usage:
    parts = [each for each in parts if each is not NOTHING]
    if len(parts) < 2:
        return parts[0] if parts else NOTHING
    unreported = dict(parts[0].unreported)
    for part in parts[1:]:
        for call, times in part.unreported.items():
            if count := unreported.pop(call, 0) + times:
                unreported[call] = count
    return Usage._make([*map(sum, zip(*(each[:-1] for each in parts), strict=True)), unreported])


def read(call: ModelCall, dollars: float | None) -> Usage:
    tokens = call.input_tokens or 0, call.output_tokens or 0
    cached = (call.cache_read_tokens or 0) + (call.cache_write_tokens or 0)
    if dollars is None:
        return Usage(1, *tokens, cached, 0, call.provider == SELF_HOSTED, {call: 1})
    return Usage(1, *tokens, cached, round(dollars * PER_DOLLAR), 1)


def call_of(attributes: Attributes) -> ModelCall:
    model, provider = name(first(attributes, dialects.MODEL)), name(first(attributes, dialects.PROVIDER))
    return ModelCall(
        model and model[:200],
        SELF_HOSTED if _is_self_hosted(attributes) else provider and provider[:200],
        None,
        count(attributes, dialects.INPUT_TOKENS),
        count(attributes, dialects.OUTPUT_TOKENS),
        count(attributes, dialects.CACHE_READ),
        count(attributes, dialects.CACHE_WRITE),
    )


def count(attributes: Attributes, keys: tuple[str, ...]) -> int | None:
    value = first(attributes, keys)
    if value is None or (type(value) is int and 0 <= value < 10**12):
        return value
    number = amount(value)
    return None if number is None else int(number)


def reported_dollars(attributes: Attributes) -> float | None:
    if attributes.keys().isdisjoint(_DOLLARS):
        return None
    if (total := amount(first(attributes, dialects.DOLLARS))) is not None:
        return total
    prompt, completion = (amount(attributes.get(key)) for key in dialects.DOLLARS_IN_PARTS)
    return None if prompt is None or completion is None else prompt + completion


def _is_self_hosted(attributes: Attributes) -> bool:
    """Any one sign is enough."""
    for key in _NAMES:
        if key in attributes and type(value := attributes[key]) is str and names_own_server(value[:200]):
            return True
    return attributes.get(dialects.PORT) in _OLLAMA_PORT
