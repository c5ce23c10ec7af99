"""Estimates, reported costs and running totals count each call once, and each dollar in one turn's result."""

import itertools
import random

import pytest
from pydantic_core import to_json

from watchd import wire
from watchd.events import Event, ModelCall
from watchd.views import cost_in_brief, signal_values

PRICES = "prices: {own: {input: 1, output: 2}}"
MILLION = 10**6


@pytest.fixture
def t(timeline):
    return timeline("budget_usd: 5", PRICES)


def event(kind, run="r1", **fields):
    return Event(run=run, kind=kind, task="job", **fields)


def usage(call=None, model="own", **fields):
    """Estimated at $1."""
    return event("usage", id=call, call=call, model=model, input_tokens=MILLION, output_tokens=0, **fields)


def cost(call, usd, **fields):
    return event("cost", call=call, cost_usd=usd, **fields)


def total(usd, calls, **fields):
    return event("cost", series="s", cost_usd=usd, input_tokens=calls * MILLION, **fields)


def shown(t, run="r1"):
    return cost_in_brief(t.view(run)["totals"])


def costs(t, run="r1"):
    return [result["cost_usd"] for result in t.view(run)["results"]]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([usage()], "≈$1.00"),
        ([usage(cost_usd=0.25)], "$0.25"),
        ([usage(cost_usd=0)], "$0.00"),
        ([usage(cost_usd=0.25), usage()], "≈$1.25"),
        ([usage("a"), cost("a", 0.25)], "$0.25"),
        ([usage("a"), usage("b"), cost("b", 0.25)], "≈$1.25"),
        ([usage("a", "other"), cost("a", 0.25)], "$0.25"),
        ([usage(model="other")], "unknown"),
        ([usage(model="other"), usage(cost_usd=0)], "unknown"),
        ([usage(model="other"), usage()], "at least ≈$1.00"),
        ([event("usage", model="own"), usage(cost_usd=2)], "at least $2.00"),
        # Costs that name no call.
        ([usage(), usage(), cost(None, 0.25)], "≈$2.00"),
        ([usage(), usage(), cost(None, 0.25), cost(None, 0.25)], "$0.50"),
        ([usage(), total(1.5, 1), cost(None, 1.5)], "$1.50"),
        # Running totals.
        ([usage(), usage(), total(0.5, 2)], "$0.50"),
        ([usage(model="other"), total(0.5, 1)], "$0.50"),
        ([usage(), usage(), total(0.5, 1)], "≈$2.00"),
        ([usage(), total(3, 2), usage("a"), cost("a", 1.5)], "$3.00"),
        ([usage(), total(3, 1), usage()], "≈$4.00"),
        ([usage(), total(3, 0)], "$3.00"),
    ],
)
def test_a_reported_cost_wins_and_unknown_is_not_free(t, events, expected):
    for each in events:
        t.ingest([each])
        t.restart()
    assert shown(t) == expected
    assert (t.view()["totals"]["cost_usd"] is None) == (expected == "unknown")


def test_a_response_that_grows_counts_once_wherever_its_cost_comes_between(t):
    first, whole = (ModelCall("own", input_tokens=MILLION, output_tokens=count) for count in (0, MILLION))
    for number, order in enumerate(sorted(set(itertools.permutations("ttoo")))):
        run, same = f"r{number}", {"run": f"r{number}", "call": "a"}
        growth = event("usage", **same, calls=0, output_tokens=MILLION, recount=[(first, -1), (whole, 1)])
        channels = {
            "t": [event("usage", **same, id="a", **first._asdict()), growth],
            "o": [event("usage", **same, id="a", **whole._asdict()), cost("a", 0.25, run=run)],
        }
        t.ingest([channels[name].pop(0) for name in order])
        assert shown(t, run) == "$0.25"


def test_the_record_is_bounded_and_a_cost_that_comes_too_late_is_not_added(t):
    t.ingest([usage(f"call-{number}") for number in range(1000)])
    t.ingest([cost("call-0", 0.5), cost("call-999", 0.5)])
    assert (shown(t), len(t.open_runs["r1"].cost.estimates)) == ("≈$999.50", 127)


def test_a_resumed_session_spends_on_top_of_its_total_at_once(t):
    t.ingest([event("turn"), usage(), total(3, 5), event("claim")])
    t.wait("1m")
    t.ingest([event("turn"), usage()])
    assert shown(t) == "≈$4.00"


def test_explain_names_the_model_that_lacks_a_price(t):
    t.ingest([usage(), usage(model="other")])
    view = t.view()
    assert (view["totals"]["unpriced_calls"], view["totals"]["unpriced_model"]) == (1, "other")
    words = signal_values(view["window"], view["totals"])["cost"]
    assert words.startswith("at least an estimated $1.00 (unpriced calls 1: add other to `prices`)")


def test_a_turn_with_only_unpriced_calls_has_no_cost(t):
    for model in ("own", "other", "own"):
        t.ingest([event("turn"), usage(model=model), event("claim")])
        t.wait("1m")
    assert costs(t) == [1, None, 1]


def test_late_dollars_go_to_the_next_result_but_not_against_its_budget(t):
    began = t.now
    t.ingest([event("turn"), usage(), event("claim")])
    t.wait("1m")
    t.ingest([event("turn"), usage(cost_usd=9, at=began)])
    t.wait("1m")
    t.ingest([event("turn"), usage(), event("claim")])  # nothing happened in the turn before, so it has no result
    t.wait("1m")
    assert (costs(t), t.view()["alerts"]) == ([1, 10], [])


@pytest.mark.parametrize("seed", range(20))
def test_the_results_of_a_run_add_up_to_its_total(t, seed):
    dice, began = random.Random(seed), t.now
    for number in range(60):
        at, earlier = dice.choice([t.now, dice.uniform(began, t.now)]), f"c{dice.randint(0, number)}"
        choices = [
            usage(f"c{number}", dice.choice(["own", "own", "other"]), at=at),
            usage(f"c{number}", at=at),
            cost(earlier, dice.uniform(0, 2), at=at),
            total(number / 4, number // 3, at=at),
            event("turn"),
            event("claim"),
        ]
        t.ingest([dice.choice(choices)])
        t.wait(dice.choice([0, 1, 5]))
    t.ingest([event("claim")])
    t.wait("1m")
    assert sum(filter(None, costs(t))) == pytest.approx(t.view()["totals"]["cost_usd"], abs=1e-4)


def test_a_custom_agent_gets_an_estimate_with_its_cache(t):
    cache = {"cache_read_tokens": 5000, "cache_write_tokens": 400, "cache_write_1h_tokens": 100}
    t.send("usage", model="claude-sonnet-4-6", provider="anthropic", input_tokens=6400, output_tokens=200, **cache)
    assert t.view()["totals"]["cost_usd"] == 0.009225


@pytest.mark.parametrize(
    "own", [{"provider": {"id": 7}}, {"providers": ["a"]}, {"cache_read_tokens": "n/a"}, {"cached_read_tokens": 5}]
)
def test_a_senders_own_field_is_no_reason_to_refuse_its_usage(t, own):
    t.send("usage", model="own", input_tokens=MILLION, **own)
    assert shown(t) == "≈$1.00"


def test_a_recount_survives_the_wire_and_the_store(t):
    sent = event("usage", calls=0, recount=[(ModelCall("own", input_tokens=5), -1)])
    t.ingest([sent])
    stored = t.read(lambda engine: [each for _, each in engine.store.runs.events_of("r1")])
    for found in (wire.decode(Event, to_json(sent)), *stored):
        assert found.recount[0][0].input_tokens == 5 and found.recount == sent.recount
    assert len(stored) == 1
