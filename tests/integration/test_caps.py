"""A runaway of each real agent program, which makes a model call every two seconds, meets its cap."""

import json
import subprocess
import time

import psutil
import pytest

from tests.integration.claude import COST_PER_CALL
from tests.integration.test_codex_and_gemini import only_run
from tests.integration.test_run_agents import ARGUMENTS, WRITE, Wrapped, each_program
from tests.live import WATCHD, eventually
from tests.live_worker import TOKEN, LiveWorker

pytestmark = pytest.mark.isolated

CALLS, CAP = 3, 2.5 * COST_PER_CALL  # the third call passes it
# These make a call of the other two programs cost what Claude Code's does.
PRICES = "prices: {gpt-6.2-sol: {input: 0, output: 180}, gemini-2.5-pro: {input: 0, output: 180}}"
TASK = """
tasks:
  job:
    match: {workdir: WORK}
    outcome: [{file: report.md}]
    recovery: {failed: {command: [touch, retried], reversible: true}}
"""
LIMITS = f"{PRICES}\ndefaults: {{owner: ops, mode: recover, cap: {{run_usd: {CAP}}}}}\n"
RESUME = {
    "claude": ["-p", "Go on.", "--continue"],
    "codex": ["exec", "resume", "--last", "Go on."],
    "gemini": ["--approval-mode", "yolo", "--resume", "latest", "-p", "Go on."],
}


@pytest.fixture
def runaway(tmp_path):
    made = []

    def make(program, calls=30, status=1):
        steps = [f"$ sleep 2; echo {number}; exit {status}" for number in range(calls)]
        made.append(Wrapped(None, tmp_path, program, [*steps, *WRITE], ()))
        return made[-1]

    yield make
    for each in made:
        each.agent.close()


def launch(job, arguments, *prefix, env=None):
    command, env = [*prefix, job.program, *arguments], job.agent.env | (env or {})
    done = subprocess.run(command, env=env, cwd=job.work, stdin=subprocess.DEVNULL, capture_output=True, timeout=200)
    print(done.stdout.decode(), done.stderr.decode())
    return done


def connect(job, service):
    assert service.cli("connect", job.runtime, env={"HOME": str(job.agent.home)}).returncode == 0
    if job.program == "codex":
        job.agent.trust_hooks()


def config_for(job):
    return f"sources: {{{job.runtime}: {{home: {job.settings.parent}}}}}" + TASK.replace("WORK", str(job.work))


def assert_capped(job, daemon):
    assert CALLS <= job.model.calls <= CALLS + 2
    view = daemon.until("failed", run := only_run(daemon))
    assert (view["reasons"][0], daemon.notice("cap.reached")["stopped"]) == ("cap_reached", True)
    time.sleep(3)  # longer than a retry waits for other failures
    assert (daemon.hook.types(), (job.work / "retried").exists()) == (["cap.reached"], False)
    return run


def resume(job):
    """The model must be given the earlier steps again."""
    job.model.steps[:-2], asked, next_step = [], [], job.model.next_step
    job.model.next_step = lambda request: asked.append(json.dumps(request)) or next_step(request)
    assert launch(job, RESUME[job.program]).returncode == 0
    assert (job.work / "report.md").exists() and "echo 1" in asked[0]


@each_program
@pytest.mark.parametrize("status", [0, 1])
def test_it_is_stopped_within_two_calls_and_can_be_resumed(runaway, live, program, status):
    job = runaway(program, status=status)
    connect(job, daemon := live(LIMITS + config_for(job)))
    done = launch(job, ARGUMENTS[program])
    run = assert_capped(job, daemon)
    assert (done.returncode == 0) == (program != "codex")  # a hook has halted it, where one can
    resume(job)
    assert [result["state"] for result in daemon.until("complete", run)["results"]] == ["failed", "complete"]


@each_program
def test_so_it_is_on_a_worker(runaway, live, tmp_path, program):
    job = runaway(program)
    auth = f"auth: {{ingest_token: ingest-token, operators: {{oncall: operator-token}}, workers: {{ci: {TOKEN}}}}}\n"
    daemon = live(auth + LIMITS, token="operator-token")
    worker = LiveWorker(tmp_path / "worker", daemon.url, config_for(job))
    try:
        connect(job, worker.start())
        launch(job, ARGUMENTS[program])
        assert_capped(job, daemon)
    finally:
        worker.close_and_check_log()


@each_program
@pytest.mark.parametrize("judge", ["own engine", "daemon"])
def test_cap_usd_exits_5_with_no_setup(runaway, live, tmp_path, program, judge):
    job = runaway(program)
    if judge == "daemon":
        daemon = live(f"{PRICES}\ndefaults: {{owner: ops}}")
    else:
        (tmp_path / "watchd.yaml").write_text(f"version: 1\nlisten: 127.0.0.1:9\n{PRICES}")
    checks = ["--done", "true"] if judge == "own engine" else []
    wrapper = [*WATCHD, "run", "-c", tmp_path / "watchd.yaml", "--cap-usd", str(CAP), *checks, "--"]
    done = launch(job, ARGUMENTS[program], *wrapper)
    assert (done.returncode, CALLS <= job.model.calls <= CALLS + 2) == (5, True)
    assert b"--cap-usd is $0.02" in done.stderr
    if judge == "daemon":
        assert_capped(job, daemon)
    resume(job)


@each_program
def test_a_hung_tool_is_ended_after_its_duration(runaway, live, program):
    job = runaway(program, calls=0)
    job.model.steps.insert(0, job.shell("echo 1; sleep 100"))
    connect(job, daemon := live("defaults: {owner: ops, mode: recover, cap: {duration: 8s}}\n" + config_for(job)))
    before = set(psutil.pids())
    launch(job, ARGUMENTS[program])
    assert (daemon.notice("cap.reached")["stopped"], (job.work / "report.md").exists()) == (True, False)
    eventually(lambda: set(psutil.pids()) <= before)
    resume(job)


@each_program
def test_in_observe_mode_nothing_is_stopped(runaway, live, program):
    job = runaway(program, calls=CALLS + 3)
    connect(job, daemon := live(LIMITS.replace("recover", "observe") + config_for(job)))
    assert launch(job, ARGUMENTS[program]).returncode == 0
    assert daemon.until("complete", only_run(daemon))["totals"]["cost_usd"] > 2 * CAP
    assert daemon.hook.types() == []


def test_a_persons_claude_session_is_halted_stays_open_and_goes_on_when_asked(runaway, live):
    job = runaway("claude")
    connect(job, daemon := live(LIMITS + config_for(job)))
    job.agent.interactive()
    eventually(lambda: daemon.hook.notices("cap.reached"), 120)
    job.model.steps[:-2] = []
    eventually(lambda: "reached its cap" in job.agent.tmux("capture-pane", "-p"))
    job.agent.tmux("send-keys", "Go on.")
    eventually(lambda: "Go on." in job.agent.tmux("capture-pane", "-p"))
    job.agent.tmux("send-keys", "Enter")
    daemon.until("ended", only_run(daemon), 60)
    assert (job.work / "report.md").exists() and len(daemon.hook.notices("cap.reached")) == 1
