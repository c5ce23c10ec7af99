"""A run follows its agent into a worktree. The records are those of Claude Code 2.1.358, trimmed by a model."""

import json
import math

import pytest

from tests.claude_code.playback import append
from tests.hooks import claude_events
from watchd.runs.identity import directory_of
from watchd.units import timestamp


class Session:
    def __init__(self, t):
        self.t, self.repo, self.fix = t, t.folder / "repo", t.folder / "repo/.claude/worktrees/fix"
        self.transcript, self.began_in = t.folder / "claude/projects/first/s1.jsonl", None
        append(t.folder / "claude/sessions/1.json", json.dumps({"pid": 1, "sessionId": "s1", "pidDomain": "other"}))

    def hook(self, name, **fields):
        self.t.wait("1s")
        payload = {"session_id": "s1", "hook_event_name": name} | fields
        self.t.ingest(claude_events(self.t, payload, "sdk-cli"), "claude_code")

    def write(self, kind, **fields):
        append(self.transcript, json.dumps({"type": kind, "sessionId": "s1"} | fields) + "\n")

    def write_call(self):
        self.t.wait("1s")
        message = {"id": f"m{self.t.now}", "content": [], "usage": {"output_tokens": 1}}
        self.write("assistant", timestamp=timestamp(self.t.now), cwd=str(self.began_in), message=message)

    def write_state(self, worktree):
        state = worktree and {"originalCwd": self.original(), "worktreePath": str(worktree)}
        self.write("worktree-state", worktreeSession=state)

    def begin(self, directory, *, hooked):
        self.began_in, self.hooks = directory, hooked
        if hooked:
            self.hook("SessionStart", source="startup", cwd=str(directory))
        if directory == self.fix:
            self.write_state(directory)
        self.write_call()

    def move(self, worktree):
        self.write_call()
        folder = self.transcript.parent.rename(self.transcript.parents[1] / f"since-{self.t.now}")
        self.transcript = folder / "s1.jsonl"
        self.write("relocated", relocatedCwd=str(worktree or self.repo))
        self.write_state(worktree)
        if self.hooks:
            self.hook_move(worktree)

    def hook_move(self, worktree):
        response = {"worktreePath": str(self.fix)} | ({} if worktree else {"originalCwd": self.original()})
        self.hook("PostToolUse", tool_name="EnterWorktree" if worktree else "ExitWorktree", tool_response=response)

    def original(self):
        return str(self.repo if self.began_in == self.fix else self.began_in)

    def look(self):
        t, adapter = self.t, self.t.adapters["claude_code"]
        adapter._source._next_walk = math.inf  # walks are rare in a large home
        t.look(adapter, adapter.poll(t.do(lambda engine: engine.store.key_values.read("cursors.claude_code")), t.now))

    def directory(self):
        if not self.hooks:
            self.look()
        return directory_of(self.t.open_runs["s1"], self.t.config.catalog.tasks["job"])


@pytest.fixture(
    params=["match: {workdir: repo}", "match: {runtime: claude_code}\nworkdir: repo"], ids=["match", "fixed"]
)
def session(request, timeline):
    return Session(timeline(request.param, "sources: {claude_code: {home: claude}}"))


either_channel = pytest.mark.parametrize("hooked", [True, False], ids=["hooks", "transcript"])


@either_channel
@pytest.mark.parametrize("folder", [".", "src"])
def test_a_run_follows_its_agent_in_and_out(session, hooked, folder):
    session.begin(session.repo / folder, hooked=hooked)
    first = session.directory()
    assert first in (session.repo, session.repo / folder)
    session.move(session.fix)
    assert session.directory() == session.fix
    session.move(None)
    assert session.directory() == first


@either_channel
def test_a_run_that_begins_in_a_worktree_is_checked_there_until_it_leaves(session, hooked):
    session.begin(session.fix, hooked=hooked)
    assert session.directory() == session.fix
    session.move(None)
    assert session.directory() == session.repo


def test_a_moved_transcript_is_read_on_with_nothing_repeated_or_unknown(session):
    session.begin(session.repo, hooked=False)
    for worktree in (session.fix, None, session.fix):
        session.look()
        session.move(worktree)
    session.look()
    assert (session.t.view("s1")["totals"]["model_calls"], +session.t.engine.skipped) == (4, {})


@pytest.mark.parametrize("flag", [False, True], ids=["EnterWorktree", "--worktree"])
def test_a_transcript_that_lags_does_not_undo_what_a_hook_said(session, flag):
    session.begin(session.fix if flag else session.repo, hooked=True)
    if not flag:
        session.move(session.fix)
    session.hook_move(None)
    session.write_state(session.fix)
    session.look()
    assert session.directory() == session.repo


def test_a_subagent_a_cd_or_a_failed_call_does_not_move_the_run(session):
    session.begin(session.repo, hooked=True)
    there = {"cwd": str(session.fix), "tool_response": {"worktreePath": str(session.fix)}}
    session.hook("PostToolUse", tool_name="EnterWorktree", agent_id="a1", **there)
    session.hook("PostToolUse", tool_name="Bash", **there)
    session.hook("SessionStart", source="compact", cwd=str(session.fix))
    session.hook("PostToolUseFailure", tool_name="EnterWorktree", error="not a git repository")
    session.transcript = session.transcript.parent / "s1/subagents/agent-a1.jsonl"
    session.write_call()
    session.write_state(session.fix)
    session.look()
    assert session.directory() == session.repo
