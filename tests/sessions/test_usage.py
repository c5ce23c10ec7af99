"""The tokens of a session that `watchd run` started, where its source is not listed."""

import json
import os
import subprocess

import psutil
import pytest

from tests.hooks import hook_of
from tests.sessions import playback
from watchd.adapter import Redactor, adapter_classes
from watchd.adapter.wrapping import variable_for


class Wrapped:
    def __init__(self, folder, name, **sent):
        runtime = name.partition("/")[0]
        self.adapter, self.home = adapter_classes()[runtime](runtime, None, Redactor(b"key")), folder
        self.truth, self.rows = playback.load(name, folder)
        self.sent, self.events = {"local": True, "wrapping": "whole:job"} | sent, []

    def play(self, write=playback.write_line):
        for row in self.rows:
            if "file" in row:
                write(self.home, row)
            elif row["hook"]["hook_event_name"] in self.adapter.hooks:
                self.adapter._translate(hook_of(row["hook"], received_at=row["t"], **self.sent))
            self.look(row["t"])
        return self

    def look(self, now):
        self.events += self.adapter._usage_follower.read(now)

    def calls(self):
        return len({event.id for event in self.events})


def recorded_calls(job):
    events = [it for path in job.home.rglob("*.jsonl") for it in job.adapter.reader(job.adapter, path).read_recording()]
    return len({event.id for event in events if event.kind == "usage"})


@pytest.mark.parametrize("runtime", ["codex", "gemini"])
@pytest.mark.parametrize("name", ["success", "resume"])
def test_each_call_is_reported_to_the_run_and_nothing_else(tmp_path, runtime, name):
    job = Wrapped(tmp_path, f"{runtime}/{name}").play()
    assert {(event.run, event.kind) for event in job.events} == {("job", "usage")}
    assert job.calls() == recorded_calls(job)


@pytest.mark.parametrize("runtime", ["codex", "gemini"])
def test_a_subagent_that_no_hook_names_is_counted_and_another_session_is_not(tmp_path, runtime):
    job = Wrapped(tmp_path, f"{runtime}/subagent")
    first = job.rows[0]
    session = first["line"].get("sessionId") or first["line"]["payload"]["id"]
    start = {"hook_event_name": "SessionStart", "session_id": session, "transcript_path": str(tmp_path / first["file"])}
    job.rows.insert(0, {"t": first["t"], "hook": start})
    own = recorded_calls(job.play())
    assert len(list(tmp_path.rglob("*.jsonl"))) > 1

    playback.write_files(f"{runtime}/success", tmp_path)
    job.look(job.rows[-1]["t"])
    assert job.calls() == own < recorded_calls(job)


@pytest.mark.parametrize("sent", [{"wrapping": None}, {"local": False}])
def test_no_file_is_read_for_a_session_of_its_own_or_on_another_host(tmp_path, sent):
    assert Wrapped(tmp_path, "codex/success", **sent).play().events == []


def test_a_session_is_forgotten_once_it_has_ended(tmp_path):
    job = Wrapped(tmp_path, "gemini/success").play()
    assert job.adapter._usage_follower
    job.look(job.rows[-1]["t"] + 10)
    assert not job.adapter._usage_follower


@pytest.mark.parametrize(
    "make", [lambda path: None, os.mkfifo, os.mkdir, lambda path: path.write_bytes(b"\xff{\n[]\n")]
)
def test_a_file_that_is_missing_or_of_no_use_reports_nothing(tmp_path, make):
    def write(home, row):
        if not (path := home / row["file"]).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            make(path)

    assert Wrapped(tmp_path, "codex/success").play(write).events == []


def test_claude_code_counts_its_subagents_but_not_its_history_or_a_later_use(tmp_path):
    def call(path, number, second):
        message = {"id": f"m{number}", "model": "m", "content": [], "usage": {"output_tokens": number}}
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            print(
                json.dumps({"type": "assistant", "timestamp": f"1970-01-01T00:00:{second}Z", "message": message}),
                file=file,
            )

    def hook(name, at):
        payload = {"hook_event_name": name, "session_id": "s1", "transcript_path": str(main)}
        adapter._translate(hook_of(payload, received_at=at, local=True, wrapping="part:job"))

    adapter, main = adapter_classes()["claude_code"]("claude_code", None, Redactor(b"key")), tmp_path / "s1.jsonl"
    call(main, 1, 10)
    hook("SessionStart", 20)
    call(main, 2, 21)
    call(tmp_path / "s1/subagents/agent-a.jsonl", 3, 22)
    call(tmp_path / "s2.jsonl", 4, 23)
    hook("SessionEnd", 30)
    call(main, 5, 31)
    assert [(it.run, it.output_tokens) for it in adapter._usage_follower.read(32)] == [("job", 2), ("job", 3)]


def test_a_command_that_an_agent_is_starting_is_not_taken_for_another_agent(tmp_path):
    (program := tmp_path / "codex").write_text("(echo forked; read -r _; :); echo over; read -r _")
    follower = Wrapped(tmp_path, "codex/success").adapter._usage_follower
    env, streams = {variable_for("codex"): "whole:job"}, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["/bin/sh", program, "exec"], env=env, bufsize=0, **streams) as agent:
        agent.stdout.readline()
        parent = psutil.Process(agent.pid)
        for process in (parent, *parent.children()):
            follower.note_process(process, "job", 0, 0)
        agent.stdin.write(b"\n")
        agent.stdout.readline()
        assert follower.awaits_a_session(1) and not follower.has_missed
    assert not follower.awaits_a_session(2) and follower.has_missed


def test_a_session_that_codex_only_reads_is_not_its_own(tmp_path):
    own, other = (tmp_path / f"rollout-{name}.jsonl" for name in ("own", "other"))
    for path in (own, other):
        path.write_text(json.dumps({"type": "session_meta", "payload": {"id": path.stem}}) + "\n")
    follower = Wrapped(tmp_path, "codex/success").adapter._usage_follower
    with own.open("a"), other.open():
        assert list(follower._sessions_of(psutil.Process(), 0)) == [(own.stem, own)]
