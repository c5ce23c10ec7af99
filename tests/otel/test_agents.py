"""Which agent of a run took a step."""

import itertools

import pytest

from tests.otel.conftest import capture_names
from tests.otel.otlp import ROOT, TRACE, chat, root, span, tool, traces

SAME = {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "nothing"}
_ids = (f"{n:016x}" for n in itertools.count(10**9))


def invocation(start, steps, *, name="worker", parent=ROOT, rounds=False, trace=TRACE):
    """An agent that takes a second for each step. With `rounds`, each has a span around it and lacks the name."""
    own, named, spans = next(_ids), {"gen_ai.agent.name": name}, []
    for number, step in enumerate(steps, 1):
        at, above, tags = start + number, next(_ids) if rounds else own, {} if rounds else named
        spans.append(chat(at - 0.4, tags, parent=above, took=0.6, trace=trace))
        spans.append(tool(at - 0.01, tags | SAME | {"gen_ai.tool.name": step}, parent=above, took=0.3, trace=trace))
        spans += [span(None, at, spanId=above, parent=own, took=1, trace=trace)] * rounds
    took = len(steps) + 0.01
    return [*spans, span("invoke_agent", start + took, named, spanId=own, parent=parent, took=took, trace=trace)]


def delegating(starts, steps, rounds, name=lambda number: "worker"):
    """The main agent asks its model, and then calls a tool for each subagent."""
    spans = [chat(0.5, {} if rounds else {"gen_ai.agent.name": "lead"})]
    for number, start in enumerate(starts):
        call, own = next(_ids), steps(number)
        spans += invocation(start, own, name=name(number), parent=call, rounds=rounds)
        spans.append(tool(start + len(own) + 0.02, {"gen_ai.tool.name": "delegate"}, spanId=call, took=len(own) + 0.02))
    return [*spans, root(99, {"gen_ai.agent.name": "lead"}, spanId=ROOT, took=99)]


def requests(spans, size, **options):
    spans = sorted(spans, key=lambda each: int(each["endTimeUnixNano"]))
    return [traces(*spans[n : n + size], **options) for n in range(0, len(spans), size)]


def steps_of(sending, exports):
    events = [event for export in exports for each in sending.translate(export).values() for event in each]
    return [(event.name, event.agent) for event in events if event.kind == "tool"]


def alerts(sending, sent):
    for each in sent:
        sending.send(each)
    return sending.ever("alerts")


shapes = pytest.mark.parametrize("rounds", [False, True])
sizes = pytest.mark.parametrize("size", [1, 2, 5, 7, 1000])


@shapes
@sizes
def test_parallel_subagents_of_one_name_are_each_an_agent(sender, rounds, size):
    sending = sender()
    spans = delegating([1, 1.1, 1.2, 1.3], lambda number: [f"tool{number}"] * 3, rounds)
    steps = set(steps_of(sending, map(sending.read, requests(spans, size))))
    assert len(steps) == len({agent for _, agent in steps}) == 5
    assert ("delegate", None) in steps


@shapes
@sizes
def test_parallel_subagents_that_take_the_same_steps_are_no_loop(sender, rounds, size):
    spans = delegating([1 + n / 10 for n in range(8)], lambda _: ["list", "read"], rounds)
    assert alerts(sender(), requests(spans, size)) == set()


@shapes
@sizes
def test_a_subagent_that_is_invoked_again_and_again_is_one_agent(sender, rounds, size):
    sending = sender()
    spans = delegating(range(1, 24, 3), lambda _: ["list", "read"], rounds)
    steps = steps_of(sending, map(sending.read, requests(spans, size)))
    agents = {agent for name, agent in steps if name != "delegate"}
    assert len(agents) == 1 and None not in agents


@sizes
def test_subagents_of_different_names_are_different_agents_also_one_after_another(sender, size):
    spans = delegating(range(1, 17, 2), lambda _: ["read"], rounds=False, name=lambda number: f"worker{number}")
    assert alerts(sender(), requests(spans, size)) == set()


@shapes
@sizes
@pytest.mark.parametrize(("gap", "expected"), [(2, {"repeating"}), (0.05, set())])
def test_the_traces_of_one_run_are_one_agent_unless_they_overlap(sender, rounds, size, gap, expected):
    spans = [
        each
        for n in range(8)
        for each in invocation(n * gap, ["read"], parent="", rounds=rounds, trace=f"{n + 1:032x}")
    ]
    resource = {"watchd.run.id": "r1", "watchd.claim": "false"}
    assert alerts(sender(), requests(spans, size, resource=resource)) == expected


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_real_framework_with_one_agent_has_no_subagent(sender, captures, one_by_one):
    sending = sender()
    for name in capture_names():
        sending.timeline.restart()  # the recordings use the same session ids
        exports = [sending.decode(*request) for _, *request in captures(name).requests]
        if one_by_one:
            exports = [type(export)(spans=[each]) for export in exports for each in export.spans]
        # In ADK's older schema, the first tool ends before any span has linked the model's span to its agent.
        steps = steps_of(sending, exports)[one_by_one and name == "adk-variant" :]
        assert {agent for _, agent in steps} <= {None}, name
