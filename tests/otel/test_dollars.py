"""Where a call's dollars come from."""

import pytest

from tests.otel.otlp import TRACE, span, traces

SONNET = {
    "openinference.span.kind": "LLM",
    "llm.system": "anthropic",
    "llm.model_name": "claude-sonnet-4-5",
    "llm.token_count.prompt": 10_000,
    "llm.token_count.completion": 100,
}
CACHE = "llm.token_count.prompt_details.cache_"


@pytest.fixture
def cost(sender):
    def of(attributes):
        sending = sender()
        sending.send(traces(span(None, 1, SONNET | attributes)))
        totals = sending.timeline.view(TRACE)["totals"]
        assert totals["input_tokens"] == 10_000
        return totals["cost_usd"], totals["cost_estimated"]

    return of


@pytest.mark.parametrize(
    ("attributes", "dollars"),
    [
        ({}, 0.0315),
        ({f"{CACHE}read": 9000}, 0.0072),
        ({f"{CACHE}write": 8000}, 0.0375),
        ({f"{CACHE}read": 9000, "gen_ai.usage.cache_read.input_tokens": 9000}, 0.0072),
        ({"ai.usage.cachedInputTokens": 5000, "ai.usage.inputTokenDetails.cacheWriteTokens": 4000}, 0.021),
        ({"llm.cost.total": "a lot"}, 0.0315),
        ({"llm.cost.prompt": 0.5}, 0.0315),
    ],
)
def test_an_estimate_prices_cached_tokens_as_such(cost, attributes, dollars):
    assert cost(attributes) == (pytest.approx(dollars), True)


@pytest.mark.parametrize(
    ("attributes", "dollars"),
    [
        ({"llm.cost.total": 0.75, "llm.cost.prompt": 0.5, "llm.cost.completion": 0.125}, 0.75),
        ({"llm.cost.prompt": 0.5, "llm.cost.completion": 0.125}, 0.625),
        ({"llm.cost.total": 0.0}, 0),
        ({"llm.cost.total": 0.25, "llm.provider": "ollama"}, 0.25),
    ],
)
def test_a_reported_cost_is_used_as_it_is(cost, attributes, dollars):
    assert cost(attributes) == (dollars, False)


@pytest.mark.parametrize(
    "sign",
    [
        {"gen_ai.provider.name": "ollama"},
        {"gen_ai.system": "Ollama"},
        {"gen_ai.system": "ollama.chat"},
        {"llm.provider": "ollama", "llm.system": "openai"},
        {"llm.provider": "hosted_vllm"},
        {"gen_ai.request.model": "ollama_chat/deepseek-r1"},
        {"llm.model_name": "deepseek-r1:8b"},
        {"gen_ai.provider.name": "openai", "server.port": 11434},
    ],
)
def test_a_self_hosted_model_gets_no_hosted_price(cost, sign):
    assert cost({"llm.model_name": "deepseek-r1"} | sign) == (None, False)


@pytest.mark.parametrize(
    "hosted", [{"llm.model_name": "deepseek-r1"}, {"server.address": "127.0.0.1", "server.port": 4000}]
)
def test_the_same_model_elsewhere_or_a_local_proxy_is_priced(cost, hosted):
    dollars, estimated = cost(hosted)
    assert dollars > 0 and estimated


def test_prices_in_the_config_apply_to_a_self_hosted_model(sender):
    sending = sender()
    sending.timeline.reload("", "prices: {deepseek-r1: {input: 1, output: 2}}")
    sending.send(traces(span(None, 1, SONNET | {"llm.model_name": "deepseek-r1", "server.port": 11434})))
    assert sending.totals("cost_usd", "cost_estimated") == {"cost_usd": 0.0102, "cost_estimated": True}


@pytest.mark.parametrize("names", [("claude-sonnet-4-5", "alias"), ("alias", "claude-sonnet-4-5")])
def test_of_two_spans_of_one_call_the_one_with_a_listed_model_gives_the_estimate(sender, names):
    sending, (outer, inner) = sender(), (SONNET | {"llm.model_name": name} for name in names)
    sending.send(traces(span(None, 4, inner, parent="0a" * 8)))
    sending.send(traces(span(None, 9, outer, took=8, spanId="0a" * 8)))
    assert sending.totals("cost_usd", "unpriced_calls") == {"cost_usd": 0.0315, "unpriced_calls": 0}
