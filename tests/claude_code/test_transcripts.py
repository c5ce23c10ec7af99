"""Transcripts that no recording has, most of them of older versions. A model wrote them from public bug reports."""

import json
from types import SimpleNamespace

import pytest

from tests.claude_code.playback import append
from tests.timeline import START
from watchd.units import timestamp

CANCELLED = ["Sibling tool call errored", "Cancelled: parallel tool call Bash(make) errored"]


def prompt(text="Go", **keys):
    return {"type": "user", "message": {"content": text}} | keys


def reply(number, *blocks, reason=None, **keys):
    message = {"id": f"m{number}", "content": blocks, "stop_reason": reason, "usage": {"input_tokens": 100}}
    return {"type": "assistant", "requestId": f"q{number}", "message": message} | keys


def step(number, tool, content="ok", *, args=None, error=False, **keys):
    call = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": args or {"number": number}}
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": content, "is_error": error}
    return [reply(number, call, reason="tool_use"), prompt([result], **keys)]


def system(subtype, **keys):
    return {"type": "system", "subtype": subtype} | keys


def write(path, rows, began=START):
    """One a second, but for a number among them, which is a pause."""
    for row in rows:
        began += row if isinstance(row, int) else 1
        if isinstance(row, dict):
            append(path, json.dumps({"sessionId": "s1", "timestamp": timestamp(began)} | row) + "\n")


@pytest.fixture(params=["scan", "source"])
def read(request, cli, timeline, tmp_path, monkeypatch):
    """The run that the files make."""
    monkeypatch.setattr("watchd.cli.scan.time", SimpleNamespace(time=lambda: START))  # so that it is not old

    def read(rows, **subagents):
        folder = tmp_path / "claude/projects/p"
        write(folder / "s1.jsonl", rows)
        for name, own in subagents.items():
            write(folder / f"s1/subagents/agent-{name}.jsonl", own, START + 100)
        if request.param == "scan":
            return json.loads(cli("scan", "--json", folder).stdout)
        t = timeline("", "sources: {claude_code: {home: claude}}", start=START + 9000)
        t.look(t.adapters["claude_code"], t.adapters["claude_code"].poll({"since": 0}, t.now))
        return t.view("s1")

    return read


@pytest.mark.parametrize(
    "end",
    [[system("turn_duration")], [system("stop_hook_summary")], [system("stop_hook_summary"), system("turn_duration")]],
)
def test_a_reply_with_no_stop_reason_ends_its_turn_at_the_line_that_follows(read, end):
    assert read([prompt(), *step(1, "Edit"), reply(2), *end])["state"] == "ended"


@pytest.mark.parametrize(
    "rest", [[], [prompt("Stop hook feedback:\nno"), system("stop_hook_summary")], step(3, "Edit")]
)
def test_it_ends_none_if_the_agent_may_go_on(read, rest):
    assert read([prompt(), *step(1, "Edit"), reply(2), *rest])["state"] == "working"


def test_a_break_after_such_a_reply_is_no_silence(read):
    run = read([prompt(), reply(1), 7200, prompt("More"), reply(2), system("turn_duration")])
    assert {entry["state"] for entry in run["history"]} <= {"starting", "ended"}


@pytest.mark.parametrize("text", CANCELLED)
def test_calls_that_were_cancelled_with_a_failed_one_are_no_loop(read, text):
    cancelled = f"<tool_use_error>{text}</tool_use_error>"
    rows = [row for n in range(16) for row in step(n, "WebFetch", cancelled, args={"url": n % 8}, error=True)]
    run = read([prompt(), *rows])
    assert not any(entry.get("alerts") for entry in [run, *run["history"]])
    assert (run["state"], run["totals"]["tool_calls"]) == ("starting", 16)  # and no progress


def test_a_call_that_fails_again_and_again_among_cancelled_ones_is_a_loop(read):
    failing = [step(n, "Bash", "Exit code 1", args={"command": "make"}, error=True) for n in range(4)]
    others = [step(10 + n, "Read", f"<tool_use_error>{CANCELLED[0]}", error=True) for n in range(4)]
    rows = [row for first, second in zip(failing, others, strict=True) for row in first + second]
    assert read([prompt(), *rows])["alerts"] == ["repeating"]


def test_a_side_question_counts_only_its_own_call(read):
    rows = [prompt(), *step(1, "Read"), reply(2, reason="end_turn")]
    copied = [row | {"requestId": f"again{number}"} for number, row in enumerate(rows)]
    run = read(rows, **{"aside_question-1": [*copied, prompt("Why?"), reply(3, reason="end_turn")]})
    assert (run["state"], run["totals"]["model_calls"], run["totals"]["input_tokens"]) == ("ended", 3, 300)


def test_subagents_that_each_read_the_same_file_are_no_loop(read):
    agents = {f"a{n}": step(n, "Read", args={"file_path": "diff"}) for n in range(8)}
    assert read([prompt()], **agents)["alerts"] == []


@pytest.mark.parametrize(
    ("begun", "called_off"),
    [
        (("ScheduleWakeup", {"scheduledFor": (START + 9500) * 1000}), ("ScheduleWakeup", {"stopped": True})),
        (("CronCreate", {"id": "c1", "recurring": False}), ("CronDelete", {"id": "c1"})),
        (("Workflow", {"status": "async_launched", "taskId": "w1"}), ("TaskStop", {"task_id": "w1"})),
    ],
)
@pytest.mark.parametrize("state", ["waiting", "ended"])
def test_what_was_called_off_is_not_waited_for(read, begun, called_off, state):
    calls = [begun, called_off] if state == "ended" else [begun]
    rows = [row for n, (tool, detail) in enumerate(calls) for row in step(n, tool, toolUseResult=detail)]
    assert read([prompt(), *rows, reply(9, reason="end_turn")])["state"] == state


def test_each_firing_of_a_recurring_job_is_a_turn(read):
    fired = prompt("Look", isMeta=True, turnOrigin="scheduled", wakeupSource="schedule_wakeup", scheduledTaskId="c1")
    created = step(1, "CronCreate", toolUseResult={"id": "c1", "recurring": True})
    assert read([prompt(), *created, reply(2, reason="end_turn"), fired])["state"] == "starting"


def test_a_scan_names_the_kinds_that_it_skipped(cli, tmp_path):
    write(tmp_path / "s1.jsonl", [prompt(), {"type": "new-thing"}, {"type": "user"}, {"type": "a private text"}])
    assert cli("scan", tmp_path / "s1.jsonl").stderr.splitlines() == [
        "Skipped transcript lines, unknown new-thing: 1",
        "Skipped transcript lines, damaged user: 1",
        "Skipped transcript lines, unknown unnamed: 1",
    ]
