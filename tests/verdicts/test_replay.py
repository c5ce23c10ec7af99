"""Stored verdicts replay, and a repeated event changes nothing, whatever the timeline."""

import json
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from watchd.adapters.native.schema import to_event

from tests.timeline import Timeline
from watchd.cli.traces import parse_export, replay
from watchd.engine import needs, queries
from watchd.engine.engine import Engine
from watchd.privacy.redactor import Redactor

TASKS = st.sampled_from(
    [
        "window: 10s\noutcome: [{file: /out.md}]\nsettle: 3s\nbudget_usd: 4",
        "window: 10s\nheartbeat: 8s\nprogress: {git: commits}\npolicy: mine.yaml",
        "window: 10s\nmode: recover\nrecovery: {stuck: {nudge: Stop.}}\npolicy: mine.yaml",
        "window: 3s\nevery: 1m\ntool_timeout: 5s\nwait_due: 20s",
        "match: {host: elsewhere}",
    ]
)
MINE = """
name: mine
version: 1
extends: default
loop: {repeats: 2}
rules:
  - {when: "progress_guessed && tool_calls > 3", state: uncertain, reason: busy}
  - {when: "claimed && cost_usd > 1", state: complete, reason: paid}
"""
EVENTS = st.sampled_from(
    [
        *({"kind": kind} for kind in ("start", "turn", "heartbeat", "resume", "claim")),
        *({"kind": "tool", "name": "get", "args": args, "result": "no", "ok": args == "a"} for args in "aaab"),
        *({"kind": "progress", "value": value} for value in (1, 2)),
        *({"kind": "end", "status": status} for status in ("ok", "error", "cancelled")),
        {"kind": "tool_start", "name": "build", "call": "c"},
        {"kind": "usage", "cost_usd": 3, "input_tokens": 10},
        {"kind": "wait", "dependency": "approval", "due": "6s"},
    ]
)
STEPS = st.lists(
    st.tuples(EVENTS, st.sampled_from([0, 0.3, 4, 11]), st.sampled_from(["pass", "fail", "error"]), st.integers(0, 20)),
    min_size=3,
    max_size=12,
)


def play(task, steps, *, repeats=False, each_second=None):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.yaml").write_text(MINE)
        t = Timeline(Path(folder), task)
        t.engine.world.hasher = t.hasher = Redactor(b"key")  # so that two plays name their incidents alike
        with closing(t.store):
            for number, (event, seconds, t.outcome, earlier) in enumerate(steps):
                t.progress = earlier
                t.send(**event, id=number)
                t.wait(seconds, do=each_second and partial(each_second, t))
                if repeats:
                    t.ingest(
                        [to_event({"run": "r1", "id": (again := earlier % (number + 1))} | steps[again][0], t.hasher)]
                    )
            return json.loads(json.dumps(t.read(queries.show_run, "r1", traces=True))), t.told(), t.nudges


@settings(max_examples=20)
@given(TASKS, STEPS)
def test_a_stored_window_under_its_recorded_policy_gives_the_stored_verdict(task, steps):
    export, _, _ = play(task, steps)
    stored = [{key: entry[key] for key in ("state", "reasons", "alerts")} for entry in export["history"]]
    assert [result["replayed"] for result in replay(parse_export(export, "export"))] == stored


@settings(max_examples=12)
@given(TASKS, STEPS)
def test_duplicated_events_change_nothing(task, steps):
    assert untimed(play(task, steps)) == untimed(play(task, steps, repeats=True))


def look(t):
    t.view()
    t.read(queries.open_runs)
    t.read(needs.of_runs, kind="", page=1)


def judge_again(t):
    t.do(Engine.mark_all)


@settings(max_examples=25)
@given(TASKS, STEPS)
def test_looking_at_a_run_or_judging_it_again_changes_nothing_that_happens_later(task, steps):
    left_alone = untimed(play(task, steps))
    assert untimed(play(task, steps, each_second=look)) == left_alone
    assert untimed(play(task, steps, each_second=judge_again)) == left_alone


def untimed(played):
    """Without how long the judging took, and without the last digits of sums that were added up in another order."""
    for trace in played[0]["traces"]:
        del trace["stage_ms"]
    return json.loads(json.dumps(played), parse_float=lambda text: round(float(text), 2))
