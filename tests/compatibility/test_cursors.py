"""Release 0.1.0 stored these cursors, each after reading as far as the start of a tool call."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from watchd.adapter import Adapter, Redactor, adapter_classes

NOW = 1767225600


def at(second):
    return f"2026-01-01T00:00:0{second}Z"


def text(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@dataclass
class Source:
    adapter: Adapter
    path: Path
    cursors: dict
    result: str  # the next line, of which the release saw two characters
    now: float = NOW

    def look(self):
        self.now += 61  # a session with no process may be looked at only once a minute
        batch = self.adapter.poll(self.cursors, self.now)
        assert (batch.errors, batch.skipped) == ({}, 0)
        self.cursors = {key: value for key, value in (self.cursors | batch.cursors).items() if value}
        return [(event.kind, event.name) for event in batch.events]


def adapter(name, **settings):
    chosen = adapter_classes()[name]
    return chosen(name, chosen.Settings.model_construct(**settings), Redactor(b"key"))


def written(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text(*rows) + '{"')
    return path


def claude_code(home):
    call = {"type": "tool_use", "id": "c1", "name": "Read"}
    path = written(
        home / "projects/p/s1.jsonl",
        {"type": "user", "timestamp": at(1), "uuid": "u1", "message": {"content": "Go."}},
        {"type": "assistant", "timestamp": at(2), "uuid": "u2", "message": {"id": "m1", "content": [call]}},
    )
    cursor = {
        "inode": path.stat().st_ino,
        "size": 262,
        "offset": 260,
        "memory": {
            "at": 1767225602.0,
            "started": True,
            "retrying": False,
            "message": "m1",
            "output_tokens": 0,
            "tools": {"c1": ["Read", None]},
            "background": [],
        },
    }
    message = {"content": [{"type": "tool_result", "tool_use_id": "c1"}]}
    result = text({"type": "user", "timestamp": at(3), "uuid": "u3", "message": message})
    return Source(adapter("claude_code", home=home), path, {"since": NOW, "transcript:s1:s1": cursor}, result)


def openclaw(home):
    call = {"type": "toolCall", "id": "c1", "name": "Read"}
    reply = {"role": "assistant", "stopReason": "toolUse", "content": [call]}
    path = written(
        home / "agents/main/sessions/s1.jsonl",
        {"type": "session", "version": 3, "id": "s1", "timestamp": at(0), "cwd": "/w"},
        {"type": "message", "id": "a", "timestamp": at(1), "message": {"role": "user", "content": "Go."}},
        {"type": "message", "id": "b", "timestamp": at(2), "message": reply},
    )
    cursor = {
        "agent": "main",
        "extent": "1798318991705339984/403",
        "position": [401, 2149214496],
        "memory": {
            "workdir": "/w",
            "unknown": None,
            "damaged": False,
            "chore": False,
            "requested": True,
            "open": True,
            "at": 1767225602.0,
            "turn_at": 1767225601.0,
            "prompt_at": 1767225601.0,
            "ending": None,
            "reason": None,
            "tools": {"c1": ["Read", None]},
            "last_tool": "Read",
            "background": [],
        },
        "waits": {},
        "down": False,
        "told_at": NOW,
    }
    message = {"role": "toolResult", "toolCallId": "c1", "content": "ok"}
    result = text({"type": "message", "id": "c", "timestamp": at(3), "message": message})
    return Source(adapter("openclaw", home=home, log=home / "log"), path, {"since": NOW, "session:s1": cursor}, result)


def native(folder):
    path = written(folder / "s1.ndjson", {"run": "s1", "kind": "tool_start", "call": "c1", "name": "Read"})
    cursor = {
        "path": str(path),
        "inode": path.stat().st_ino,
        "offset": 66,
        "head": "91642f68ecb516b8",
        "tail": "91642f68ecb516b8",
        "stamp": "2222337:68:1798318991713656781",
        "read_at": NOW,
    }
    result = text({"run": "s1", "kind": "tool", "call": "c1", "name": "Read"})
    return Source(adapter("native", files=[folder / "*.ndjson"]), path, {"69f88a13d18d48ff": cursor}, result)


@pytest.fixture(params=[claude_code, openclaw, native])
def source(request, tmp_path):
    return request.param(tmp_path)


@pytest.mark.parametrize("idle_looks", [0, 1])
def test_reading_goes_on_from_the_same_place(source, idle_looks):
    for _ in range(idle_looks):
        assert source.look() == []
    with source.path.open("a") as file:
        file.write(source.result[2:])
    assert source.look() == [("tool", "Read")]
    assert source.look() == []


def test_a_file_that_was_replaced_during_the_upgrade_is_read_from_its_start(source):
    other = source.path.with_name("new")
    other.write_text(source.path.read_text()[:-2].replace("Read", "Edit") + source.result)
    other.replace(source.path)
    assert ("tool_start", "Edit") in source.look()
