"""A run's clocks depend on what happened, not on when or how often it was judged."""

from copy import deepcopy
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_jsonable_python

from watchd.config.policies import load_policy
from watchd.events import Event, Sender
from watchd.runs import liveness, timers
from watchd.runs.downtime import Downtime
from watchd.runs.fold import fold
from watchd.runs.identity import Catalog
from watchd.runs.lifecycle import run_for
from watchd.tasks.task import Task
from watchd.verdicts.judge import judge

SENDER = Sender("native", "1", local=True)
TASKS = st.sampled_from([{}, {"heartbeat": "7s"}, {"heartbeat": "25s"}])
EVENTS = st.sampled_from(
    [
        *({"kind": kind} for kind in ("turn", "heartbeat", "resume", "claim", "idle")),
        *({"kind": "tool_start", "name": "get", "args": "a", "call": call} for call in "abc"),
        *({"kind": "tool", "name": "get", "args": "a", "result": "no", "call": call} for call in "ab"),
        {"kind": "start", "interactive": True},
        {"kind": "wait", "dependency": "approval"},
        {"kind": "wait", "dependency": "background", "key": "server"},
    ]
)
# Each event, whether the source can then be read, and the moments before the next at which the run is judged.
STEPS = st.lists(
    st.tuples(EVENTS, st.integers(0, 5), st.lists(st.integers(0, 12), max_size=4)), min_size=1, max_size=10
)


@cache
def policies():
    return {"default": load_policy("default")}


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    return (
        [rounded(each) for each in value]
        if isinstance(value, list)
        else round(value, 2)
        if isinstance(value, float)
        else value
    )


def play(keys, steps, *, judged):
    task = Task.model_validate({"window": "10s", "wait_due": "15s", "tool_timeout": "20s"} | keys)
    catalog, downtime, now = Catalog({}, task, policies()), Downtime([(1020, 1023), (1050, 1070)]), 1000.0
    run = run_for(Event(run="r1", kind="start"), SENDER, now)
    for fields, readable, pauses in steps:
        fold(run, Event(run="r1", **fields), SENDER, now, catalog, downtime)
        liveness.take_outage(run, None if readable else "no permission", node_gone=False)
        for seconds in pauses:
            now += seconds
            if judged:
                timers.advance(run, task, now, downtime)
                before = deepcopy(run)
                assert judge(run, catalog, downtime) == judge(run, catalog, downtime) and run == before
    timers.advance(run, task, now, downtime)
    return rounded(to_jsonable_python(run))


@settings(max_examples=300)
@given(TASKS, STEPS)
def test_judging_changes_nothing_and_advancing_in_pieces_equals_advancing_at_once(keys, steps):
    assert play(keys, steps, judged=True) == play(keys, steps, judged=False)


@pytest.mark.parametrize("looked_at", [False, True])
def test_a_tools_clock_starts_when_its_wait_for_permission_ends(timeline, looked_at):
    t = timeline("window: 5m\ntool_timeout: 6m\nevery: 1m\nnotify_after: 1h")
    t.send("start", pid=42)
    t.send("tool_start", name="build", call="a")
    t.send("wait", dependency="approval")
    t.wait("58s")
    if looked_at:
        t.view()
    t.wait("1s")
    t.send("resume")
    t.wait("359s")
    assert not t.notices("run.stuck")
    t.wait("1s")
    assert [each["reasons"] for each in t.notices("run.stuck")] == [["tool_overdue"]]
