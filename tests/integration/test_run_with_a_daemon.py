"""Which engine judges a `watchd run`, and that its exit status does not depend on the daemon."""

import json
import signal
import time

import pytest

from tests.cli.test_run import OBEYS
from tests.live import eventually

CONFIG = """
lease: 6s
auth: {ingest_token: ingest-token, operators: {oncall: operator-token}, workers: {ci: worker-token}}
tasks:
  fix:
    owner: ops
    mode: recover
    match: {workdir: FOLDER/work}
    outcome: [{file: out.md}]
    recovery: {false_success: {nudge: Go on.}, failed: {command: [touch, out.md]}}
  nowhere: {outcome: [{file: out.md}]}
  watched: {mode: observe}
"""
WAITS = "touch started; until test -f go; do sleep 0.05; done"


@pytest.fixture
def daemon(live, shell):
    made = live(CONFIG, token="operator-token")
    shell.env |= {"WATCHD_URL": made.url, "WATCHD_CONFIG": str(made.config)}
    return made


@pytest.fixture(params=["daemon", "worker"])
def judge(request, shell):
    """Who checks for the daemon: itself, or `watchd run` as its worker."""
    if request.param == "worker":
        shell.env["WATCHD_WORKER_TOKEN"] = "worker-token"
    return request.param


def verify(run="r1", task="fix"):
    return ["--verify", "--task", task, "--run", run]


def test_the_daemon_judges_and_nudges_and_each_night_is_a_new_turn(daemon, shell, judge):
    assert shell.run(*verify(), script=OBEYS).returncode == 0
    assert (shell.work / "nudges").read_text() == "Go on.\n"
    (shell.work / "out.md").unlink()
    assert shell.run(*verify(), script="true").returncode == 3
    view = daemon.view()
    assert [result["state"] for result in view["results"]] == ["complete", "false_success"]
    assert bool(view["worker"]) == (judge == "worker")
    assert daemon.http.get("/v1/status").json()["workers"] == []
    assert "worker.gone" not in daemon.hook.types()


def test_the_status_is_right_if_the_daemon_is_down_from_the_start(daemon, shell, judge):
    daemon.stop()
    assert shell.run(*verify(), script=OBEYS).returncode == 0
    (shell.work / "out.md").unlink()
    assert shell.run(*verify(), script="true").returncode == 3


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_the_status_is_right_if_the_daemon_dies_or_hangs_midway(daemon, shell, judge, how):
    (shell.work / "b").mkdir()
    honest = shell.start(*verify("r1"), script=f"{WAITS}; touch out.md")
    shell.work /= "b"
    liar = shell.start(*verify("r2"), script=WAITS)
    for run in ("r1", "r2"):
        daemon.until("starting", run)
    daemon.process.send_signal(how)
    for folder in (shell.work, shell.work.parent):
        (folder / "go").touch()
    assert (honest.wait(90), liar.wait(90)) == (0, 3)
    assert "the outcome is checked here" in liar.stderr.read()


def test_a_daemon_that_dies_during_its_check_leaves_the_status_right(daemon, shell, judge):
    slow = "{command: [sh, -c, 'test -f checked && exit 1; touch checked; sleep 3; exit 1']}"
    daemon.stop()
    daemon.configure(CONFIG.replace("{file: out.md}", slow))
    daemon.start()
    process = shell.start(*verify(), script="true")
    eventually((shell.work / "checked").exists)
    daemon.kill()
    assert shell.finish(process).returncode == 3


@pytest.mark.parametrize("options", [["--done-file", "out.md", "--run", "r1"], verify(task="nowhere")])
def test_a_run_that_the_daemon_cannot_check_is_judged_here_alone(daemon, shell, options):
    assert shell.run(*options, script="touch out.md").returncode == 0
    assert daemon.http.get("/v1/runs").json()["runs"] == []


def test_a_run_that_an_operator_has_closed_is_still_verified(daemon, shell, judge):
    process = shell.start(*verify(), script=f"{WAITS}; touch out.md")
    daemon.until("starting")
    daemon.http.post("/v1/runs/r1/close")
    (shell.work / "go").touch()
    assert shell.finish(process).returncode == 0


def test_a_job_is_not_given_the_verdict_of_another_with_the_same_id(daemon, shell):
    (shell.work / "b").mkdir()
    liar = shell.start(*verify(), script=WAITS)
    eventually((shell.work / "started").exists)
    shell.work /= "b"
    assert shell.start(*verify(), script="touch out.md").wait(60) == 0
    (shell.work.parent / "go").touch()
    assert liar.wait(60) == 3


def test_an_agent_that_dates_its_start_earlier_does_not_pass_on_an_old_file(daemon, shell):
    start = json.dumps({"run": "r1", "kind": "start", "at": time.time() - 7200})
    post = f"curl -sf -H 'Authorization: Bearer ingest-token' $WATCHD_URL/v1/events -d '{start}'"
    assert shell.run(*verify(), script=f"touch -d '1 hour ago' out.md; {post}").returncode == 3


def test_a_sigterm_counts_however_long_the_agent_takes_to_stop(shell):
    process = shell.start("--done", "true", script=f"trap 'sleep 11; exit 0' TERM; {WAITS}")
    eventually((shell.work / "started").exists)
    process.terminate()
    assert shell.finish(process).returncode == -signal.SIGTERM


def test_the_daemon_knows_best_whether_a_task_exists(daemon, shell):
    del shell.env["WATCHD_CONFIG"]
    env = {"WATCHD_TOKEN": "ingest-token"}
    assert shell.run("--task", "fix", script="true", env=env).stderr == ""
    assert "there is no task `typo`" in shell.run("--task", "typo", script="true", env=env).stderr


class TestAsAWorker:
    @pytest.fixture(autouse=True)
    def _token(self, daemon, shell):
        shell.env |= {"WATCHD_WORKER_TOKEN": "worker-token", "CI_SECRET": "worker-token"}

    def test_a_typed_task_is_nudged_unless_the_daemon_names_it_with_another_mode(self, daemon, shell):
        assert shell.run("--done-file", "out.md", "--run", "r1", "--label", "pr=7", script=OBEYS).returncode == 0
        assert (daemon.view()["state"], daemon.view()["labels"]) == ("complete", {"pr": "7"})
        (shell.work / "nudges").unlink()
        assert shell.run("--done-file", "other.md", "--task", "watched", script=OBEYS).returncode == 3
        assert (shell.work / "nudges").read_text() == ""

    def test_neither_the_agent_nor_a_check_inherits_the_token(self, shell):
        done = shell.run("--done", "env > check.env", script="env")
        assert done.returncode == 0 and "WATCHD_RUN=" in done.stdout
        assert "worker-token" not in done.stdout + (shell.work / "check.env").read_text()

    def test_it_stays_for_an_approval(self, daemon, shell):
        process = shell.start(*verify(), script="exit 7")
        approval = daemon.notice("approval.requested")["approval"]["id"]
        assert "waiting for a person" in process.stderr.readline()
        daemon.http.post(f"/v1/approvals/{approval}", json={"decision": "approve"})
        assert shell.finish(process).returncode == 0

    def test_a_check_that_differs_from_the_daemons_exits_4(self, shell):
        done = shell.run("--done", "true", "--task", "fix", script="true")
        assert done.returncode == 4 and "differently" in done.stderr

    def test_without_verify_it_checks_and_passes_the_status_through(self, daemon, shell):
        assert shell.run("--task", "fix", "--run", "r1", script="true").returncode == 0
        assert daemon.view()["state"] == "false_success"

    def test_a_wrong_token_is_said_and_the_run_is_still_verified(self, shell):
        done = shell.run(*verify(), script="true", env={"WATCHD_WORKER_TOKEN": "ingest-token"})
        assert done.returncode == 3 and "auth.workers" in done.stderr
