"""What one model span says that its call used."""

import operator
from typing import NamedTuple

from . import dialects, prices
from .records import Attributes, Span, amount, first, name

PER_DOLLAR = 10**12  # whole numbers, so that sums and differences are exact


class Usage(NamedTuple):
    calls: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    cost: int = 0  # in parts of a dollar
    estimated: int = 0  # how many of the calls have an estimated cost
    exact: int = 0  # how many have a reported cost, or need no estimate

    def plus(self, other: "Usage") -> "Usage":
        return other if self is NOTHING else Usage(*map(operator.add, self, other))

    def minus(self, other: "Usage") -> "Usage":
        return self if other is NOTHING else Usage(*map(operator.sub, self, other))

    def merged(self, other: "Usage") -> "Usage":
        """Two accounts of the same calls, either of which may be incomplete."""
        if self is NOTHING or other is NOTHING:
            return other if self is NOTHING else self
        calls, tokens_in, tokens_out = map(max, self[:3], other[:3])
        return max(self, other, key=Usage._trust_in_cost)._replace(calls=calls, input=tokens_in, output=tokens_out)

    def _trust_in_cost(self) -> tuple[int, ...]:
        priced, exact = bool(self.exact or self.estimated), not self.estimated
        return priced, exact, self.input + self.output, self.cached, self.cost


NOTHING = Usage()


def read(span: Span) -> Usage:
    attributes = span.attributes
    tokens_in, tokens_out = count(attributes, dialects.INPUT_TOKENS), count(attributes, dialects.OUTPUT_TOKENS) or 0
    reads, writes = count(attributes, dialects.CACHE_READ) or 0, count(attributes, dialects.CACHE_WRITE) or 0
    dollars, model = reported_dollars(attributes), name(first(attributes, dialects.MODEL))
    exact = dollars is not None or _is_self_hosted(attributes)
    if not exact and model and tokens_in is not None:
        provider = name(first(attributes, dialects.PROVIDER))
        dollars = prices.estimate(model, provider, span.end, (tokens_in, tokens_out, reads, writes))
    cost, estimated = round((dollars or 0) * PER_DOLLAR), dollars is not None and not exact
    return Usage(1, tokens_in or 0, tokens_out, reads + writes, cost, estimated, exact)


def count(attributes: Attributes, keys: tuple[str, ...]) -> int | None:
    number = amount(first(attributes, keys))
    return None if number is None else int(number)


def reported_dollars(attributes: Attributes) -> float | None:
    if (total := amount(first(attributes, dialects.DOLLARS))) is not None:
        return total
    prompt, completion = (amount(attributes.get(key)) for key in dialects.DOLLARS_IN_PARTS)
    return None if prompt is None or completion is None else prompt + completion


def _is_self_hosted(attributes: Attributes) -> bool:
    """Such a server may offer a model under a name that a paid service has too. Any one sign is enough."""
    names = [value[:200] for key in dialects.MODEL + dialects.PROVIDER if type(value := attributes.get(key)) is str]
    return attributes.get("server.port") in prices.OLLAMA_PORT or any(map(prices.names_own_server, names))
