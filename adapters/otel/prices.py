"""Estimates dollars from the price list that genai-prices bundles. It makes no request."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

# Dollars a token, each with the size of input above which it applies. The highest comes first.
_Rate = list[tuple[int, float]]

OLLAMA_PORT = (11434, "11434")
# A provider, alone or before a model's name; or one of Ollama's tags after it, as in `deepseek-r1:8b`.
_OWN_SERVER = re.compile(
    r"^(ollama|(hosted_)?vllm|lm[-_ ]?studio|llama[-_.]?cpp|llamafile)|:(latest|[\d.x]+b)\b", re.IGNORECASE
)


@lru_cache(1024)
def names_own_server(provider_or_model: str) -> bool:
    return bool(_OWN_SERVER.search(provider_or_model))


def estimate(model: str, provider: str | None, at: float, tokens: tuple[int, int, int, int]) -> float | None:
    """`tokens` are input (cache included), output, cache reads and cache writes. None for a model with no price."""
    rates = _rates(model[:200], provider and provider[:200], int(at // 3600))
    if rates is None:
        return None
    total, output, read, written = tokens
    if read + written > total:  # this sender leaves the cache out of its input
        total += read + written
    dollars = 0.0
    for count, rate in zip((total - read - written, output, read, written), rates, strict=True):
        for above, price in rate:
            if total > above:
                dollars += count * price
                break
    return dollars


@lru_cache(1024)
def _rates(model: str, provider: str | None, hour: int) -> list[_Rate] | None:
    """The library's own sum takes longer than all else that is done for a span, so it is asked only for rates."""
    from genai_prices import Usage, calc_price

    when = datetime.fromtimestamp(hour * 3600, UTC)
    # Some frameworks name themselves as the provider, or put the provider before the model.
    for known_as, by in ((model, provider), (model, None), (model.rpartition("/")[2], None)):
        try:
            prices = calc_price(Usage(), known_as, provider_id=by, genai_request_timestamp=when).model_price
        except (LookupError, ValueError):
            continue
        fresh, output, read, written = (
            _rate(vars(prices).get(f"{unit}_mtok")) for unit in ("input", "output", "cache_read", "cache_write")
        )
        return [fresh, output, read or fresh, written or fresh] if fresh or output else None
    return None


def _rate(price: Any) -> _Rate:
    if price is None:
        return []
    tiers = [(tier.start, tier.price) for tier in reversed(getattr(price, "tiers", []))]
    return [(above, float(each) / 1e6) for above, each in (*tiers, (-1, getattr(price, "base", price)))]
