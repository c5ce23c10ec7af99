"""Estimates a model call's dollars from the config's `prices`, or the list in genai-prices. It makes no request."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from watchd.events import Event, ModelCall
from watchd.tasks.prices import Price, price_for

# Each size of input, the largest first, with the dollars a million tokens of each of `_UNITS` that apply above it.
_Rates = list[tuple[int, list[float]]]

SELF_HOSTED = "self-hosted"  # as a provider
# A provider, alone or before a model's name; or one of Ollama's tags after it, as in `deepseek-r1:8b`.
_OWN_SERVER = re.compile(
    rf"^({SELF_HOSTED}|oss$|ollama|(hosted_)?vllm|lm[-_ ]?studio|llama[-_.]?cpp|llamafile)|:(latest|[\d.x]+b)\b",
    re.IGNORECASE,
)
_UNITS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_TIER_KEYS = ("speed", "service_tier", "processing")  # each provider has its own word


def load() -> None:
    """Reads the list now, which takes a fifth of a second, so that no hook has to wait for it."""
    _listed("gpt-4o", None, None, 0)


def estimate(call: ModelCall | Event, at: float, prices: Mapping[str, Price]) -> float | None:
    """None for a call without a model or input, and for a model with no price."""
    if not call.model or call.input_tokens is None or (rates := _rates(call, at, prices)) is None:
        return None
    total, read, long_lived = call.input_tokens, call.cache_read_tokens or 0, call.cache_write_1h_tokens or 0
    written = max(call.cache_write_tokens or 0, long_lived)
    if read + written > total:  # this sender leaves the cache out of its input
        total += read + written
    for above, (per_input, per_output, per_read, per_write, per_long_lived) in rates:
        if total > above:
            uncached = (total - read - written) * per_input + (call.output_tokens or 0) * per_output
            return (uncached + read * per_read + (written - long_lived) * per_write + long_lived * per_long_lived) / 1e6
    return 0.0


@lru_cache(1024)
def names_own_server(provider_or_model: str) -> bool:
    """Such a server may offer a model under a name that a paid service has too."""
    return bool(_OWN_SERVER.search(provider_or_model))


def _rates(call: ModelCall | Event, at: float, prices: Mapping[str, Price]) -> _Rates | None:
    model, provider = (call.model or "")[:200], (call.provider or "")[:200]
    listed = _listed(model, provider or None, call.tier, int(at // 3600))
    own = price_for(model, provider, prices) if prices else None
    return _own(own, listed) if own else listed


def _own(price: Price, listed: _Rates | None) -> _Rates:
    """A cache price that is left out keeps its proportion to the input's on the list, or else is the input's."""
    base = listed[-1][1] if listed else []
    scaled = [price.input * each / base[0] for each in base] if base and base[0] else [price.input] * len(_UNITS)
    if price.cache_write is not None and scaled[4] == scaled[3]:
        scaled[4] = price.cache_write
    given = (getattr(price, unit) for unit in _UNITS)
    return [(-1, [other if own is None else own for own, other in zip(given, scaled, strict=True)])]


@lru_cache(1024)
def _listed(model: str, provider: str | None, tier: str | None, hour: int) -> _Rates | None:
    """The library's own sum takes longer than all else that is done for an event, so it is asked only for rates."""
    if names_own_server(model) or names_own_server(provider or ""):
        return None
    from genai_prices import Usage, calc_price

    when, context = datetime.fromtimestamp(hour * 3600, UTC), dict.fromkeys(_TIER_KEYS, tier) if tier else None
    # Some frameworks name themselves as the provider, or put the provider before the model.
    bare = model.rpartition("/")[2]
    bedrock = [(bare, "aws")] if "anthropic." in bare else []
    for known_as, by in ((model, provider), *bedrock, (model, None), (bare, None)):
        try:
            found = calc_price(Usage(), known_as, provider_id=by, genai_request_timestamp=when, price_context=context)
        except (LookupError, ValueError):
            continue
        fresh, output, read, written, long_lived = (_steps(vars(found.model_price).get(f"{it}_mtok")) for it in _UNITS)
        units = [fresh, output, read or fresh, written or fresh, long_lived or written or fresh]
        return _by_size(units) if fresh or output else None
    return None


def _by_size(units: list[list[tuple[int, float]]]) -> _Rates:
    sizes = sorted({above for steps in units for above, _ in steps}, reverse=True)
    return [(size, [next((usd for above, usd in it if above <= size), 0.0) for it in units]) for size in sizes]


def _steps(price: Any) -> list[tuple[int, float]]:
    """One unit's prices, each after the size of input above which it applies. The highest comes first."""
    if price is None:
        return []
    tiers = [(tier.start, tier.price) for tier in reversed(getattr(price, "tiers", []))]
    return [(above, float(each)) for above, each in (*tiers, (-1, getattr(price, "base", price)))]
