"""What one model call is estimated to cost."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from pydantic import TypeAdapter

from tests.timeline import START
from watchd.events import ModelCall
from watchd.runs.pricing import estimate
from watchd.tasks.prices import Price, Prices

SONNET = "claude-sonnet-4-6"  # $3 in, $15 out, $0.30 to read the cache, $3.75 to write it, $6 for an hour
MILLION = 10**6


def dollars(model, prices=None, **fields):
    prices = {name: Price(**keys) for name, keys in (prices or {}).items()}
    return estimate(ModelCall(model, **{"input_tokens": MILLION} | fields), START, prices)


@pytest.mark.parametrize("tokens", [(1000, 50, 0, 0, 0), (9000, 50, 4000, 2000, 500), (300_000, 900, 1000, 0, 0)])
@pytest.mark.parametrize("model", ["gpt-4o-mini", "gpt-5.5", "claude-sonnet-4-5", "gemini-2.5-pro"])
def test_an_estimate_is_what_the_price_library_gives(model, tokens):
    counts, when = dict(zip(ModelCall._fields[3:], tokens, strict=True)), datetime.fromtimestamp(START, UTC)
    expected = float(calc_price(Usage(**counts), model, genai_request_timestamp=when).total_price)
    assert dollars(f"vendor/{model}", provider="strands-agents", **counts) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "fields", "expected"),
    [
        (SONNET, {"cache_read_tokens": MILLION}, 0.3),
        (SONNET, {"cache_write_tokens": MILLION}, 3.75),
        (SONNET, {"cache_write_tokens": MILLION, "cache_write_1h_tokens": MILLION}, 6),
        (SONNET, {"cache_write_1h_tokens": MILLION}, 6),
        (SONNET, {"cache_read_tokens": 2 * MILLION}, 3.6),  # this sender's input is without the cache
        (f"{SONNET}[1m]", {}, 3),
        (f"global.anthropic.{SONNET}", {}, 3),
        ("claude-opus-4-8", {}, 5),
        ("claude-opus-4-8", {"tier": "fast"}, 10),
        ("gpt-5.5", {"input_tokens": 1000, "tier": "priority"}, 0.0125),
        ("gpt-5.5", {"input_tokens": 1000, "tier": "unheard-of"}, 0.005),
    ],
)
def test_each_kind_of_token_and_of_service_has_its_own_price(model, fields, expected):
    assert dollars(model, **fields) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "fields"),
    [(None, {}), ("own", {}), (SONNET, {"input_tokens": None}), ("gpt-oss-20b", {"provider": "lmstudio"})],
)
def test_what_has_no_price_is_unknown(model, fields):
    assert dollars(model, **fields) is None


@pytest.mark.parametrize(
    ("model", "provider", "name"),
    [
        ("OWN", None, "Own"),
        ("own-20260101", None, "Own"),
        ("own-2026-01-01", None, "Own"),
        ("own@20260101", None, "Own"),
        ("own:latest", "ollama", "Own"),
        ("openrouter/acme/own", None, "Own"),
        ("eu.anthropic.own-20260101-v1:0", None, "Own"),
        ("own[1m]", None, "Own"),
        ("own-20250505", None, "own-20250505"),
        ("own", "Azure", "azure/own"),
        ("azure/own-20260101", None, "azure/own"),
        ("own-mini", None, None),
        ("own:70b", "ollama", None),
    ],
)
def test_the_most_exact_name_in_prices_applies(model, provider, name):
    inputs = {"Own": 1, "own-20250505": 2, "azure/own": 3}
    prices = {key: {"input": usd, "output": 0} for key, usd in inputs.items()}
    assert dollars(model, prices, provider=provider) == inputs.get(name)


@pytest.mark.parametrize(
    ("model", "keys", "expected"),
    [
        (SONNET, {}, [0.15, 1.875, 3]),
        (SONNET, {"cache_read": 0, "cache_write_1h": 9}, [0, 1.875, 9]),
        ("own", {}, [1.5, 1.5, 1.5]),
        ("own", {"cache_write": 2}, [1.5, 2, 2]),
    ],
)
def test_a_cache_price_that_is_left_out_follows_the_input(model, keys, expected):
    prices = {model: {"input": 1.5, "output": 0} | keys}
    found = [dollars(model, prices, **{f"cache_{kind}_tokens": MILLION}) for kind in ("read", "write", "write_1h")]
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("names", "why"), [(["gpt-*"], "is no pattern here"), (["m", "other", "M"], "`m` and `M` are the same model")]
)
def test_a_name_that_could_never_apply_is_refused(names, why):
    with pytest.raises(ValueError, match=why):
        TypeAdapter(Prices).validate_python({name: {"input": 1, "output": 1} for name in names})


def test_the_list_is_not_read_until_it_is_needed():
    code = "import sys, watchd.runs.fold, watchd.adapters.otel.usage; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
