"""`watchd run` and the Python client, against one real daemon."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.live import WATCHD, Live, eventually, free_port
from watchd.client import watch

CONFIG = """
auth: {ingest_token: ingest-token, operators: {oncall: operator-token}}
brake: {runs: 100}
tasks:
  job:
    mode: recover
    match: {workdir: /}
    outcome: [{file: out.md}]
    recovery: {false_success: {nudge: "Not yet: {missing}"}}
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    live = Live(tmp_path_factory.mktemp("wrappers"), CONFIG, token="operator-token")
    yield live.start()
    live.close()


@pytest.fixture
def wrap(daemon, tmp_path):
    def start(script, *options):
        command = [
            *WATCHD,
            "run",
            "-c",
            daemon.config,
            "--task",
            "job",
            "--run",
            tmp_path.name,
            *options,
            "--",
            *script,
        ]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=tmp_path, env=daemon.env, text=True, start_new_session=True, **pipes)

    return start


@pytest.mark.parametrize(
    ("script", "status", "state"),
    [
        ("touch out.md", 0, "complete"),
        ("true", 0, "false_success"),
        ("exit 3", 3, "failed"),
        ("kill -9 $$", -9, "failed"),
    ],
)
def test_a_command_keeps_its_streams_and_status_and_its_exit_is_judged(daemon, wrap, tmp_path, script, status, state):
    process = wrap(["sh", "-c", f"cat; echo $WATCHD_RUN >&2; {script}"])
    assert (*process.communicate("hello"), process.returncode) == ("hello", f"{tmp_path.name}\n", status)
    daemon.until(state, tmp_path.name)


def test_a_signal_is_passed_on_and_what_the_command_emits_joins_its_run(daemon, wrap, tmp_path):
    script = f"trap 'exit 7' TERM; {sys.executable} -m watchd emit wait; while :; do sleep 0.1; done"
    process = wrap(["sh", "-c", script])
    daemon.until("waiting", tmp_path.name)
    process.terminate()
    process.communicate()
    assert (process.returncode, daemon.until("failed", tmp_path.name)["summary"]) == (7, "It ended in error (exit 7).")


def test_a_killed_wrapper_is_not_unreachable_while_its_command_lives(daemon, wrap, tmp_path):
    process = wrap(["sh", "-c", "echo $$; exec sleep 60"], "--heartbeat", "200ms")
    child = int(process.stdout.readline())
    first = eventually(lambda: daemon.view(tmp_path.name).get("updated_at"))
    eventually(lambda: daemon.view(tmp_path.name)["updated_at"] != first)
    process.kill()
    process.wait()
    eventually(lambda: daemon.view(tmp_path.name)["window"]["contact_age_s"] > 2)
    assert daemon.view(tmp_path.name)["state"] == "starting"
    os.kill(child, signal.SIGKILL)
    process.communicate()
    daemon.until("unreachable", tmp_path.name)


def test_the_command_runs_with_watchd_down(wrap):
    process = wrap(["echo", "ran"], "--url", f"http://127.0.0.1:{free_port()}")
    output, errors = process.communicate()
    assert (output, process.returncode, "was not reported" in errors) == ("ran\n", 0, True)


def test_a_missing_program_exits_127_and_fails_the_run(daemon, wrap, tmp_path):
    process = wrap(["no-such-program"])
    assert ("no-such-program: No such file" in process.communicate()[1], process.returncode) == (True, 127)
    daemon.until("failed", tmp_path.name)


def test_a_python_agent_waits_is_nudged_and_completes(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with watch("job", url=daemon.url, token="ingest-token") as run:
        run.progress("not a number")
        run.tool("search", {"query": object()}, "found")
        run.usage(cost_usd=0.25)
        with run.wait("review", due="1h"):
            daemon.until("waiting", run.id)
        assert run.claim() == "Not yet: out.md does not exist"
        (tmp_path / "out.md").touch()
    totals = daemon.until("complete", run.id)["totals"]
    assert (totals["tool_calls"], totals["cost_usd"]) == (1, 0.25)


def test_an_exception_fails_the_run_and_goes_on(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyError), watch("job", run="raises", url=daemon.url, token="ingest-token"):
        raise KeyError("private")
    assert daemon.until("failed", "raises")["summary"] == "It ended in error (KeyError)."


@pytest.mark.parametrize("fault", ["down", "hung", "no address"])
def test_the_client_never_raises_or_hangs_when_watchd_is_away(fault):
    loop = []
    loop.append(loop)
    with socket.create_server(("127.0.0.1", 0)) as hung:
        port = hung.getsockname()[1] if fault == "hung" else free_port()
        with watch(url="nonsense" if fault == "no address" else f"http://127.0.0.1:{port}") as run:
            run.tool("search", loop)
            assert (run.claim(), run.nudges()) == (None, [])


def test_the_client_warns_once_with_no_logging_set_up():
    script = f"import watchd.client as c\nwith c.watch(url='http://127.0.0.1:{free_port()}') as run: run.claim()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stderr.count("watchd cannot be reached") == 1
