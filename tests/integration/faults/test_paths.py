"""Users' paths: no call on one is made where it could hold watchd up, and a real dead mount holds up nothing."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.live import WATCHD, Live, eventually
from tests.live_worker import TOKEN, LiveWorker

BUSY = """
sources: {claude_code: {}, codex: {}, gemini: {}, openclaw: {}, native: {files: [FOLDER/user/*.ndjson]}}
tasks:
  job:
    mode: recover
    match: {workdir: FOLDER/user}
    progress: {git: changes}
    outcome:
      - {file: out}
      - {git: new_commit}
      - {command: [./check], pin: [check]}
      - {judge: [echo, '{"pass": true, "confidence": 1}'], rubric: check}
    recovery: {false_success: {command: [touch, out], reversible: true}}
"""


@pytest.fixture
def guard(tmp_path):
    """The environment for a watchd whose calls are checked at the test's end."""
    (user := tmp_path / "user").mkdir()
    (user / "check").write_text("#!/bin/sh\n")
    (user / "check").chmod(0o755)
    for folder in (".claude/projects", ".codex", ".gemini/tmp", ".openclaw/agents"):
        (user / "home" / folder).mkdir(parents=True)
    log, python_path = tmp_path / "calls", Path(__file__).with_name("path_guard")
    python = {"PYTHONPATH": str(python_path), "PYTHONSAFEPATH": "1"}  # as for the installed command
    yield python | {"GUARDED": str(user), "GUARD_LOG": str(log), "HOME": str(user / "home")}
    calls = log.read_text().splitlines()
    assert any(each.startswith("ok subprocess.Popen") for each in calls)
    assert [each for each in calls if each.startswith("WRONG")] == []


def keep_busy(host, daemon, user):
    """Hooks, a source, each kind of probe, an action and a reload."""
    for runtime, names in {
        "claude-code": ["SessionStart", "UserPromptSubmit", "Stop"],
        "codex": ["SessionStart", "Stop"],
        "gemini": ["BeforeAgent", "AfterAgent"],
    }.items():
        transcript = str(user / f"home/.{runtime.partition('-')[0]}/tmp/session.jsonl")
        sent = {"pid": str(os.getpid()), "agent": str(os.getpid()), "host": socket.gethostname(), "task": "none"}
        for name in names:
            payload = {"session_id": runtime, "cwd": str(user), "transcript_path": transcript, "prompt": "go"}
            headers = {f"x-watchd-{key}": value for key, value in sent.items()}
            reply = host.http.post(f"/v1/{runtime}/hooks", json=payload | {"hook_event_name": name}, headers=headers)
            assert reply.is_success
    (user / "a.ndjson").write_text(json.dumps({"run": "r2", "task": "none", "kind": "start", "workdir": str(user)}))
    host.send("start", workdir=str(user))
    git = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a"
    subprocess.run(git, shell=True, cwd=user, check=True)
    host.send("end")
    daemon.until("complete")
    eventually(lambda: daemon.view("r2")["state"])
    host.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in host.log.read_text())


def test_the_daemon_touches_them_only_in_threads_that_may_hang(guard, live, tmp_path):
    daemon = live(BUSY, env=guard)
    keep_busy(daemon, daemon, tmp_path / "user")


def test_a_worker_touches_them_only_in_threads_that_may_hang(guard, live, tmp_path):
    auth = f"auth: {{ingest_token: {'i' * 20}, operators: {{ann: {'o' * 20}}}, workers: {{ci: {TOKEN}}}}}\n"
    daemon = live(auth + "tasks: {job: {mode: recover}}", token="o" * 20)
    worker = LiveWorker(tmp_path / "worker", daemon.url, BUSY.replace("FOLDER", str(tmp_path)), guard)
    try:
        keep_busy(worker.start(), daemon, tmp_path / "user")
    finally:
        worker.close_and_check_log()


def test_the_engine_of_a_wrapped_command_touches_them_only_in_threads_that_may_hang(guard, tmp_path):
    config = tmp_path / "watchd.yaml"
    config.write_text("version: 1\ntasks: {job: {workdir: user, outcome: [{file: out}, {command: [./check]}]}}")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = guard | {"PATH": os.environ["PATH"], "WATCHD_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        command = [*WATCHD, "run", "-c", config, "--task", "job", "--verify", "--", "touch", "out"]
        assert subprocess.run(command, env=env, cwd=tmp_path / "user").returncode == 0


_MOUNT = """
import ctypes, os, sys
options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
libc, folder = ctypes.CDLL(None), sys.argv[1].encode()
print(libc.mount(b"dead", folder, b"fuse", 0, options.encode()), flush=True)
sys.stdin.read()
libc.umount2(folder, 2)
"""
_UNSHARE = ["unshare", "--mount", "--propagation", "private"]
DEAD = """
defaults: {owner: ops, mode: recover, startup: 0s, every: 1s}
tasks:
  checked:
    workdir: nfs
    outcome: [{command: ["true"]}]
    recovery: {false_success: &act {command: [touch, FOLDER/acted], reversible: true}}
  beating: {match: {workdir: nfs}, heartbeat: 20s, recovery: {unreachable: *act}}
  good: {workdir: ., outcome: [{file: watchd.yaml, fresh: false}, {command: ["true"]}]}
"""


@contextmanager
def dead_mount(daemon):
    """A FUSE mount whose requests nobody reads. Only the daemon sees it."""
    command = ["nsenter", "-t", str(daemon.process.pid), "-m", sys.executable, "-c", _MOUNT, daemon.folder / "nfs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if holder.stdout.readline() != "0\n":
            pytest.skip("FUSE cannot be mounted here")
        yield


def test_a_dead_mount_makes_its_own_runs_uncertain_and_holds_up_nothing_else(tmp_path):
    if sys.platform != "linux" or subprocess.run([*_UNSHARE, "test", "-w", "/dev/fuse"]).returncode:
        pytest.skip("it needs /dev/fuse, and the right to make a mount namespace")
    (nfs := tmp_path / "nfs").mkdir()
    daemon = Live(tmp_path, DEAD)
    try:
        daemon.launch(*_UNSHARE)
        eventually(lambda: daemon.answers("/readyz"), 60)
        with dead_mount(daemon):
            for number in range(100):
                daemon.send("start", f"b{number}", task="beating", workdir=str(nfs / str(number)))
            daemon.send("end", "c", task="checked")
            daemon.send("end", "g", task="good")
            daemon.until("complete", "g")
            assert "the working directory does not answer" in daemon.until("uncertain", "c")["summary"]
            assert f"the directory {nfs} does not answer" in daemon.until("uncertain", "b0")["summary"]
            assert str(nfs) in daemon.notice("source.unreadable")["summary"]
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda: "reloaded" in daemon.log.read_text())
            assert psutil.Process(daemon.process.pid).num_threads() < 30
        daemon.until("complete", "c")
        eventually(lambda: daemon.view("b0")["state"] != "uncertain")
        with dead_mount(daemon):
            daemon.send("start", "late", task="beating", workdir=str(nfs))
            daemon.send("end", "d", task="checked")
            assert daemon.stop() == 0
        assert len(daemon.hook.notices("source.unreadable")) == 1 and not (tmp_path / "acted").exists()
    finally:
        daemon.close_and_check_log()
