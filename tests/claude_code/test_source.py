"""Following a home folder: damaged, growing and unreadable files."""

import asyncio
import itertools
import json
import os
import time

import pytest
from structlog.testing import capture_logs
from watchd.adapters.claude_code.launch import arguments_in, resume_route

from tests.claude_code.playback import Playback, append, load
from tests.hooks import claude_events
from watchd.adapter.flags import stored_flags
from watchd.engine import queries
from watchd.events import Event


@pytest.fixture
def followed(timeline):
    """A followed home, the path of a transcript in it, and the lines of a run with five tool calls."""
    playback = Playback(timeline, "working", ["home"])
    playback.look()
    lines = [json.dumps(row["line"]) + "\n" for row in load("working")[1] if "line" in row]
    return playback, playback.home / f"projects/p/{playback.session}.jsonl", lines


def write(playback, path, text):
    append(path, text)
    os.utime(path, (playback.t.now, playback.t.now))
    playback.t.wait("61s")
    playback.look()


def test_a_half_written_line_is_read_once_it_is_whole(followed):
    playback, path, lines = followed
    text = "".join(lines)
    cut = text.index('"tool_result"')
    write(playback, path, text[:cut])
    assert playback.view()["totals"]["tool_calls"] == 0
    write(playback, path, text[cut:])
    assert (playback.view()["totals"]["tool_calls"], +playback.t.engine.skipped) == (5, {})


def test_unknown_and_damaged_lines_are_skipped_and_counted(followed):
    playback, path, lines = followed
    bad = ['{"type": "new-thing"}\n', "not json\n", "[]\n", '{"type": "user", "message": 5}\n']
    write(playback, path, "".join([*lines[:3], *bad, *lines[3:]]))
    assert playback.view()["totals"]["tool_calls"] == 5
    assert playback.t.read(queries.status)["skipped"] == {"claude_code": 4}


def test_a_restart_or_a_replaced_file_counts_nothing_twice(followed):
    playback, path, lines = followed
    write(playback, path, "".join(lines[: len(lines) // 2]))
    playback.t.restart()
    playback.attach()
    path.rename(path.with_suffix(".old"))
    write(playback, path, "".join(lines))
    assert (playback.view()["totals"]["tool_calls"], playback.view()["totals"]["model_calls"]) == (5, 6)


def test_history_from_before_the_first_look_starts_no_run(followed):
    playback, path, lines = followed
    append(path, "".join(lines))
    os.utime(path, (1, 1))
    playback.t.wait("61s")
    playback.look()
    assert playback.t.open_runs == {}


def test_the_private_id_of_a_wrapping_run_is_in_no_cursor(followed):
    playback, path, lines = followed
    playback.adapter._wrappings.put(playback.session, "whole:one@example.com")
    for line in lines:
        write(playback, path, line)
    cursors = playback.t.do(lambda engine: engine.store.key_values.read("cursors.claude_code"))
    assert playback.t.view("one@example.com")["totals"]["tool_calls"] == 5
    assert "example.com" not in json.dumps(cursors)


def test_an_unreadable_source_makes_its_runs_uncertain_with_one_notice(timeline):
    playback = Playback(timeline, "loop", ["home"])
    t = playback.play(lambda row: "toolu_0004" in str(row)).t
    playback.home.rename(t.folder / "elsewhere")
    t.wait("3m", do=playback.look)
    t.restart()
    playback.attach()
    t.wait("5s", do=playback.look)
    assert (t.verdict(playback.session), t.told()) == (("uncertain", "source_unreadable"), ["source.unreadable"])
    (t.folder / "elsewhere").rename(playback.home)
    assert playback.play().view()["state"] == "false_success"


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        (["-p", "a private prompt", "--session-id", "x", "--model=opus"], ["--model", "opus"]),
        (["--permission-mode", "plan", "a private prompt"], ["--permission-mode", "plan"]),
        (["--disallowedTools", "Bash", "Edit", "-p", "hello"], ["--disallowedTools", "Bash", "Edit"]),
        (["-p", "--input-format", "text", "a private prompt"], []),
        (["-p", "--input-format", "stream-json"], None),
        (["-p", "--input-format=stream-json"], None),
        (["-p", "--worktree", "fix", "--model", "opus", "-w"], ["--model", "opus"]),
        (["--some-new-restriction"], None),
        (["--append-system-prompt", "private"], None),
        (["--settings", '{"env": {"KEY": "private"}}'], None),
    ],
)
def test_a_resume_keeps_every_flag_that_matters_or_is_not_offered(arguments, kept):
    assert stored_flags(resume_route("sdk-cli", arguments)) == kept


def start_process(playback, pid, entrypoint):
    status = {"pid": pid, "sessionId": "s1", "entrypoint": entrypoint}
    (playback.home / f"sessions/{pid}.json").write_text(json.dumps(status))
    playback.look()


def can_resume(t):
    return t.engine.world.resume_command(t.open_runs["s1"], "Go on.", 1) is not None


@pytest.mark.parametrize(
    ("entrypoints", "resumed"),
    [
        (["sdk-cli"], True),
        (["sdk-ts"], False),
        (["sdk-py"], False),
        ([None], False),
        (["sdk-cli", "sdk-ts"], False),
    ],
)
def test_only_a_session_whose_latest_process_was_claude_p_is_resumed(followed, entrypoints, resumed):
    playback, _, _ = followed
    for pid, entrypoint in enumerate(entrypoints, 100):
        start_process(playback, pid, entrypoint)
    assert can_resume(playback.t) == resumed


@pytest.mark.parametrize(("entrypoint", "resumed"), [("sdk-cli", True), ("sdk-py", False)])
def test_an_sdk_program_that_only_the_hooks_saw_is_not_resumed(followed, entrypoint, resumed):
    playback, _, _ = followed
    start_process(playback, 100, "sdk-cli")
    payload, t = {"session_id": "s1", "hook_event_name": "SessionStart"}, playback.t
    t.ingest(claude_events(t, payload, entrypoint, pid=101), "claude_code")
    assert can_resume(t) == resumed


def test_flags_that_were_stored_without_a_look_at_the_entrypoint_are_not_replayed(followed):
    t = followed[0].t
    t.ingest([Event(run="s1", kind="start", route={"flags": "[]"})], "claude_code")  # as release 0.1.0 did
    assert not can_resume(t)


def test_the_log_names_the_kinds_of_skipped_lines(followed):
    playback, path, lines = followed
    with capture_logs() as logs:
        write(playback, path, "".join([*lines, '{"type": "new-thing"}\n' * 2, "not json\n"]))
    kinds = [entry["kinds"] for entry in logs if entry["event"] == "records_skipped"]
    assert kinds == [{"unknown new-thing": 2, "damaged line": 1}]


def look_at_status(t, **keys):
    status = {"pid": os.getpid(), "sessionId": "s1", "status": "waiting", "waitingFor": "permission prompt"} | keys
    (t.folder / "claude/sessions").mkdir(parents=True, exist_ok=True)
    (t.folder / f"claude/sessions/{os.getpid()}.json").write_text(json.dumps(status))
    return t.adapters["claude_code"].poll({}, t.now).events


@pytest.mark.parametrize(("age", "kinds"), [(0, ["start", "wait"]), (10**7, [])], ids=["its own", "a reused pid"])
def test_a_status_file_of_macos_is_read(timeline, age, kinds):
    t, began = timeline("", "sources: {claude_code: {home: claude}}"), time.time() - age
    events = look_at_status(t, procStart=time.ctime(began), startedAt=int(began * 1000))
    assert [event.kind for event in events] == kinds


def test_a_status_file_that_cannot_be_read_is_named_once_in_the_log_and_by_a_check(timeline):
    t = timeline("", "sources: {claude_code: {home: claude}}")
    with capture_logs() as logs:
        assert look_at_status(t, startedAt="today") == look_at_status(t, startedAt="today") == []
    assert [entry["problem"] for entry in logs] == ["watchd cannot read its startedAt"]
    assert "startedAt" in asyncio.run(t.adapters["claude_code"].diagnose(t.now))[0]


@pytest.mark.parametrize("command", [[], ["claude"], ["claude", "", ""]])
def test_a_command_line_that_is_gone_is_not_taken_for_one_without_restrictions(command):
    assert stored_flags(resume_route("sdk-cli", arguments_in(command))) is None


def test_a_workflows_agents_are_followed_although_the_sessions_own_file_stands_still(followed):
    (playback, path, _), (truth, rows) = followed, load("workflow")
    lines = [(row["transcript"], json.dumps(row["line"]) + "\n") for row in rows if "line" in row]
    own = itertools.takewhile(
        lambda line: "<task-notification>" not in line, (it for name, it in lines if "/" not in name)
    )
    write(playback, path.with_stem(truth["session_id"]), "".join(own))
    for name, line in lines:
        if "/" in name:
            append(path.parent / name, line)
    playback.t.wait("61s")
    playback.look()
    assert playback.t.view(truth["session_id"])["totals"]["tool_calls"] == 3
