"""Each model call counts once, however many spans it has and however they arrive."""

import itertools

import pytest

from tests.otel.otlp import TRACE, chat, root, span, tool, traces

IN, OUT, RESPONSE = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.response.id"
KEYS = ("model_calls", "input_tokens", "output_tokens", "cost_usd")
OUTER, BETWEEN = "0a" * 8, "0b" * 8
MODEL = {"gen_ai.request.model": "gpt-4o"}
USED = MODEL | {IN: 1000, OUT: 100}
TWICE = MODEL | {IN: 2000, OUT: 200}
ID = {RESPONSE: "response-1"}
DOLLARS = 0.0035


def outer(attributes):
    return "framework", span("chat", 9, attributes, took=8, spanId=OUTER)


def between(operation=None):
    return "framework", span(operation, 8, took=6, spanId=BETWEEN, parent=OUTER)


def inner(attributes, parent=OUTER, at=4):
    return "client", span("chat", at, attributes, parent=parent)


def sibling(attributes, scope="client", at=4, took=0.5):
    return scope, span("chat", at, attributes, took=took)


# The spans, and how many calls they are.
SHAPES = {
    "same id": ([outer(USED | ID), inner(USED | ID)], 1),
    "no id": ([outer(USED), inner(USED)], 1),
    "a span between": ([outer(USED), between(), inner(USED, BETWEEN)], 1),
    "a span between, and an id": ([outer(USED | ID), between(), inner(USED | ID, BETWEEN)], 1),
    "three layers": ([outer(USED | ID), between("chat"), inner(USED | ID, BETWEEN)], 1),
    "usage outside": ([outer(USED | ID), between(), inner(MODEL | ID, BETWEEN)], 1),
    "usage inside": ([outer(MODEL), between(), inner(USED, BETWEEN)], 1),
    "a sum": ([outer(TWICE), between(), inner(USED, BETWEEN), inner(USED, at=6)], 2),
    "a sum with the last id": ([outer(TWICE | ID), inner(USED), inner(USED | ID, at=6)], 2),
    "no sum, but the last id": ([outer(ID), between(), inner(USED), inner(USED | ID, BETWEEN, at=6)], 2),
    "side by side with one id": ([sibling(USED | ID, "framework", 5, took=3), sibling(USED | ID)], 1),
    "side by side with a pair": ([outer(USED | ID), inner(USED | ID), sibling(USED | ID, "third")], 1),
    "equal siblings": ([sibling(USED), sibling(USED), sibling(USED, "framework", 5, took=3)], 3),
    "a server with one id": ([sibling(USED | ID), sibling(USED | ID), sibling(USED | ID, "framework", 7)], 3),
    "a tool's own call": ([outer(USED), between("execute_tool"), inner(USED, BETWEEN)], 2),
    "an agent's own call": ([outer(USED), between("invoke_agent"), inner(USED, BETWEEN)], 2),
    "a call after its parent": ([outer(USED), inner(USED, at=12)], 2),
}


def request(spans, trace=TRACE):
    parts = [traces(each | {"traceId": trace}, scope=scope)["resourceSpans"][0] for scope, each in spans]
    return {"resourceSpans": parts}


def deliveries(spans):
    """Every order, as one request for each span and as two requests."""
    for order in itertools.permutations(spans):
        yield [[each] for each in order]
        yield from ([order[:cut], order[cut:]] for cut in range(len(order) - 1))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_counts_once_in_any_order_and_when_sent_twice(sender, shape):
    sending, (spans, calls) = sender(), SHAPES[shape]
    for number, batches in enumerate(deliveries(spans), 1):
        trace = f"{number:032x}"
        for batch in filter(None, batches * 2):
            sending.send(request(batch, trace))
        totals = sending.timeline.view(trace)["totals"]
        assert [totals[key] for key in KEYS] == pytest.approx([calls, 1000 * calls, 100 * calls, DOLLARS * calls])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_request_that_could_not_be_committed_gives_the_same_events_again(sender, shape):
    sending = sender()
    for each in SHAPES[shape][0]:
        first, again = (sending.translate(sending.read(request([each]))) for _ in range(2))
        assert first == again


@pytest.mark.parametrize("layers", [(USED | {"operation.cost": 0.001}, USED), (USED, USED | {"llm.cost.total": 0.001})])
def test_a_reported_cost_takes_the_place_of_the_other_layers_estimate(sender, layers):
    sending, spans = sender(), [outer(layers[0]), inner(layers[1])]
    sending.send(request(spans))
    totals = sending.timeline.view(TRACE)["totals"]
    assert (totals["cost_usd"], totals["cost_estimated"]) == (0.001, False)
    for trace, order in (("b" * 32, spans), ("c" * 32, spans[::-1])):
        for each in order:
            sending.send(request([each], trace))
        assert sending.timeline.view(trace)["totals"]["cost_usd"] == pytest.approx(0.001)


def test_the_layer_that_knows_of_the_cache_gives_the_estimate(sender):
    sending = sender()
    sending.send(request([outer(USED), inner(USED | {"gen_ai.usage.cache_read.input_tokens": 1000})]))
    assert sending.totals("cost_usd") == {"cost_usd": pytest.approx(0.00225)}


@pytest.mark.parametrize(("response", "batches"), [(ID, "i o"), ({}, "io io"), ({}, "i io")])
def test_a_restart_between_two_requests_counts_nothing_twice(sender, response, batches):
    sending, spans = sender(), {"o": outer(USED | response), "i": inner(USED | response)}
    for batch in batches.split():
        sending.send(request([spans[letter] for letter in batch]))
        sending.timeline.restart()
    assert sending.totals("model_calls", "input_tokens") == {"model_calls": 1, "input_tokens": 1000}


@pytest.mark.parametrize("length", [1, 2, 3])
def test_spans_whose_parents_form_a_ring_are_one_call(sender, length):
    sending, ids = sender(), [f"{n + 1:016x}" for n in range(length)]
    sending.send(traces(*(chat(1, spanId=ids[n], parent=ids[n - 1]) for n in range(length)), tool(2, parent=ids[0])))
    assert sending.totals("model_calls", "tool_calls") == {"model_calls": 1, "tool_calls": 1}


def test_a_trace_too_large_to_remember_still_counts_each_call_once(sender, monkeypatch):
    monkeypatch.setattr("watchd.adapters.otel.translator._SPANS_REMEMBERED", 2)
    sending, sent = sender(), request([outer(USED), between(), inner(USED, BETWEEN), ("framework", root(10))])
    for _ in range(2):
        sending.send(sent)
    assert sending.totals("model_calls") == {"model_calls": 1}
