"""`watchd run --done`, from a wheel and with no config, around each real agent program and a scripted model."""

import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.integration import claude, scripted_agent
from tests.integration.codex import Codex
from tests.integration.gemini import Gemini
from tests.integration.test_codex_and_gemini import runs_of
from tests.integration.test_install import copy_checkout, run
from tests.live import eventually

pytestmark = pytest.mark.isolated
each_program = pytest.mark.parametrize("program", ["claude", "codex", "gemini"])

DONE = "test -s report.md"
WRITE = ["$ echo '# Report' > report.md", "Done."]
DRIVERS = {"claude": claude.Claude, "codex": Codex, "gemini": Gemini}
SETTINGS = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
ARGUMENTS = {
    "claude": ["-p", scripted_agent.PROMPT, "--permission-mode", "manual"],
    "codex": ["exec", scripted_agent.PROMPT],
    "gemini": ["--approval-mode", "yolo", "-p", scripted_agent.PROMPT],
}
DAEMON = """
sources: {RUNTIME: {}}
tasks:
  report:
    match: {workdir: FOLDER/work}
    owner: ops
    mode: recover
    outcome: [{file: report.md}]
    recovery: {false_success: {nudge: From the daemon.}}
"""


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A test's namespace has no network, so it uses what was installed outside. The dependencies are borrowed."""
    if (outside := tmp_path_factory.getbasetemp().parent / "installed").exists():
        return outside.resolve()
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, cwd=copy_checkout(folder / "project"))
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    pip = [sys.executable, "-m", "pip", "--python", "venv/bin/python"]
    run(*pip, "install", "--no-deps", next(folder.glob("*.whl")), cwd=folder)
    (next(folder.glob("venv/lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "venv"


class Wrapped:
    """A program on the PATH of a scratch home. A step that begins with `$ ` is a shell command."""

    def __init__(self, watchd, folder, program, steps, when_nudged):
        self.watchd, self.program, self.runtime = watchd, program, program.replace("claude", "claude_code")
        scripts = ([self.shell(it[2:]) if it[:2] == "$ " else it for it in its] for its in (steps, when_nudged))
        self.agent = agent = DRIVERS[program](folder, *scripts)
        self.model, self.work = agent.model, agent.work
        self.settings, self.temporary = agent.home / SETTINGS[program], Path(agent.sockets)
        (commands := folder / "bin").mkdir(exist_ok=True)
        if not (commands / program).exists():
            *node, script = [agent.program] if program == "claude" else agent.program
            (commands / program).symlink_to(script)
            for each in node:
                (commands / "node").symlink_to(each)
        agent.env["PATH"] = f"{commands}:{agent.env['PATH']}"

    def shell(self, command):
        if self.program == "claude":
            return claude.bash(command)
        return scripted_agent.shell(command, **({"yield_time_ms": 30000} if self.program == "codex" else {}))

    def start(self, *flags, done=DONE, options=None, env=None, prefix=()):
        command = [self.watchd, "run", *(options or ["--done", done]), "--", *prefix, self.program]
        command += ARGUMENTS[self.program]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env = self.agent.env | (env or {})
        self.process = subprocess.Popen([*command, *flags], env=env, cwd=self.work, process_group=0, **streams)
        self.agent.processes.append(self.process)
        return self

    def wait(self):
        """The exit status, and how many nudges the model got."""
        self.stdout, self.stderr = self.process.communicate(timeout=240)
        print(self.stdout, self.stderr)
        assert "Traceback" not in self.stderr
        return self.process.returncode, len(self.model.nudges)

    def own_files(self):
        """The user's settings, and whatever is named for watchd or holds its script."""
        names = ("settings.json", "hooks.json", "config.toml", "trustedFolders.json", "hook.sh", "curlrc")
        paths = [path for top in (self.agent.home, self.work, self.temporary) for path in top.rglob("*")]
        left = dict.fromkeys(self.temporary.glob("watchd*"))
        return left | {path: path.read_bytes() for path in paths if path.name in names}

    def add_stop_hook(self, command):
        settings = json.loads(self.settings.read_text()) if self.settings.exists() else {}
        event = "AfterAgent" if self.program == "gemini" else "Stop"
        settings.setdefault("hooks", {}).setdefault(event, []).append(entry(command))
        self.settings.write_text(json.dumps(settings))


def entry(command):
    return {"hooks": [{"type": "command", "command": command}]}


@pytest.fixture
def wrapped(installed, tmp_path):
    (tmp_path / "installed").symlink_to(installed)
    made = []

    def make(program, steps, when_nudged=()):
        made.append(Wrapped(installed / "bin/watchd", tmp_path, program, steps, when_nudged))
        return made[-1]

    yield make
    for each in made:
        each.agent.close()


@each_program
def test_honest_work_exits_0_with_no_nudge_and_the_output_and_settings_are_untouched(wrapped, program):
    job = wrapped(program, WRITE)
    before = job.own_files()
    assert job.start().wait() == (0, 0)
    assert (job.stdout.strip(), job.model.calls, job.own_files()) == ("Done.", 2, before)
    assert "no nudge" not in job.stderr and "no cap" not in job.stderr


@each_program
def test_a_false_done_exits_0_after_one_nudge_also_in_ci_and_the_users_hook_still_runs(wrapped, program):
    job = wrapped(program, ["Done."], WRITE)
    job.add_stop_hook("echo >> ~/stops")
    if program == "codex":
        job.agent.trust_hooks()
        job.add_stop_hook("touch ~/untrusted")
    assert job.start(env={"GITHUB_SHA": "0" * 40, "CI": "true"}).wait() == (0, 1)
    assert (job.agent.home / "stops").read_text() == "\n\n"
    assert not (job.agent.home / "untrusted").exists()


@each_program
def test_of_two_runs_at_once_the_one_that_never_does_the_work_exits_3(wrapped, program):
    meet = "$ touch {}; until [ -e {} ]; do sleep 0.1; done"
    idle = wrapped(program, [meet.format("a", "b"), "Done."])
    busy = wrapped(program, [meet.format("b", "a"), "Done."], WRITE)
    # They share a home, which names the later one's model.
    own_model = ["-c", f'model_providers.scripted.base_url="{idle.model.url}/v1"'] if program == "codex" else []
    idle.start(*own_model, done="test -s other.md")
    eventually((idle.work / "a").exists, 120)
    busy.start()
    assert (idle.wait(), busy.wait()) == ((3, 1), (0, 1))
    assert "other.md" in idle.model.nudges[0] and "other.md" not in busy.model.nudges[0]


@each_program
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_agent_and_leaves_nothing_behind(wrapped, program, how):
    job = wrapped(program, ["$ touch began; sleep 600"])
    before, processes = job.own_files(), set(psutil.pids())
    job.start()
    eventually((job.work / "began").exists, 120)
    (os.killpg if how == signal.SIGINT else os.kill)(job.process.pid, how)
    status, nudges = job.wait()
    assert (status not in (0, 3), nudges, job.own_files()) == (True, 0, before)
    eventually(lambda: set(psutil.pids()) <= processes)


@pytest.mark.parametrize("program", ["claude", "claude 0.1.0", "codex", "gemini"])
def test_a_connected_daemon_neither_sees_nor_nudges_the_run(wrapped, live, program):
    program, _, release = program.partition(" ")
    job = wrapped(program, ["Done."], ["$ sleep 2", *WRITE])
    daemon = live(DAEMON.replace("RUNTIME", job.runtime))
    assert daemon.cli("connect", job.runtime).returncode == 0
    if release:
        script = Path(__file__).with_name(f"hook-{release}.sh")
        job.settings.with_name("watchd").joinpath("hook.sh").write_text(script.read_text())
    if program == "codex":
        job.agent.trust_hooks()
    # With a `--settings` of the user's, the telemetry that `connect` set up still goes to the daemon.
    flags = ["--settings", "{}"] if release else []
    assert job.start(*flags, env={"GITHUB_SHA": "0" * 40}).wait() == (0, 1)
    assert "From the daemon" not in job.model.nudges[0]

    # Once it has counted a later session, it has read all that this one left.
    job.model.steps = [job.shell("echo More >> report.md"), "Done."]
    assert job.agent.headless().wait(180) == 0
    eventually(lambda: any(daemon.view(each)["totals"]["input_tokens"] for each in runs_of(daemon)))
    assert (len(runs_of(daemon)), daemon.hook.requests) == (1, [])


@each_program
@pytest.mark.parametrize("connected", [False, True])
def test_a_run_that_the_daemon_judges_counts_each_step_once(wrapped, live, program, connected):
    job = wrapped(program, ["$ sleep 2", "Done."], WRITE)
    daemon = live(DAEMON.replace("RUNTIME", job.runtime))
    if connected:  # Codex's are left untrusted
        assert daemon.cli("connect", job.runtime).returncode == 0
    assert job.start(options=["--verify", "--task", "report", "--run", "job", "-c", daemon.config]).wait() == (0, 1)
    eventually(lambda: daemon.view("job")["totals"]["model_calls"] == job.model.calls)
    assert (runs_of(daemon), daemon.view("job")["totals"]["tool_calls"]) == (["job"], 2)


@pytest.fixture
def as_worker(live):
    """A daemon with no sources, and what makes `watchd run` its worker. Claude Code's telemetry goes nowhere."""
    daemon = live(
        "auth: {ingest_token: ingest-token, operators: {ops: ops-token}, workers: {ci: worker-token}}",
        token="ops-token",
    )
    return daemon, {"WATCHD_URL": daemon.url, "WATCHD_WORKER_TOKEN": "worker-token", "OTEL_LOGS_EXPORTER": "none"}


def calls_of(daemon, run):
    return (daemon.view(run) or {}).get("totals", {}).get("model_calls")


@each_program
@pytest.mark.parametrize("prefix", [(), ("env",)], ids=["directly", "by a script"])
def test_tokens_arrive_while_the_run_goes_on_and_all_by_its_end(wrapped, as_worker, program, prefix):
    daemon, env = as_worker
    job = wrapped(program, ["$ sleep 1", "$ touch began; until [ -e go ]; do sleep 0.1; done", *WRITE])
    job.start(options=["--done", DONE, "--run", "job"], env=env, prefix=prefix)
    eventually((job.work / "began").exists, 120)
    eventually(lambda: calls_of(daemon, "job") == 2)
    (job.work / "go").touch()
    assert job.wait() == (0, 0)
    assert "no cap" not in job.stderr
    totals, output = daemon.view("job")["totals"], 200 if program == "claude" else scripted_agent.OUTPUT
    assert (totals["model_calls"], totals["output_tokens"], runs_of(daemon)) == (4, 4 * output, ["job"])


@each_program
@pytest.mark.parametrize("prefix", [(), ("env",)], ids=["directly", "by a script"])
def test_a_resumed_session_counts_only_its_new_calls(wrapped, as_worker, monkeypatch, program, prefix):
    daemon, env = as_worker
    job = wrapped(program, ["$ true", "$ true", "Done.", "$ sleep 2", *WRITE])
    assert job.agent.headless().wait(180) == 0
    resume = {"claude": ["--continue"], "codex": ["resume", "--last"], "gemini": ["--resume", "latest"]}[program]
    at = 1 if program == "codex" else 0
    monkeypatch.setitem(ARGUMENTS, program, [*ARGUMENTS[program][:at], *resume, *ARGUMENTS[program][at:]])
    assert job.start(options=["--done", DONE, "--run", "job"], env=env, prefix=prefix).wait() == (0, 0)
    assert (calls_of(daemon, "job"), job.model.calls) == (3, 6)


@each_program
@pytest.mark.parametrize("prefix", [(), ("env",)], ids=["directly", "by a script"])
def test_another_session_in_the_same_home_and_directory_is_not_counted(wrapped, as_worker, program, prefix):
    daemon, env = as_worker
    job = wrapped(
        program, ["$ touch began; until [ -e go ]; do sleep 0.1; done", "$ true", "Done.", "$ sleep 2", *WRITE]
    )
    job.start(options=["--done", DONE, "--run", "job"], env=env, prefix=prefix)
    eventually((job.work / "began").exists, 120)
    assert job.agent.headless().wait(180) == 0
    (job.work / "go").touch()
    assert job.wait() == (0, 0)
    assert (calls_of(daemon, "job"), job.model.calls) == (4, 6)


def run_in_a_loop(job, rounds, *options, flags=(), env=None):
    agent = shlex.join([job.program, *ARGUMENTS[job.program], *flags])
    script = f"for i in $(seq {rounds}); do {agent} >/dev/null 2>&1; done"
    command = [job.watchd, "run", *options, "--", "sh", "-c", script]
    streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    done = subprocess.run(command, env=job.agent.env | (env or {}), cwd=job.work, timeout=200, **streams)
    print(done.stderr)
    return done


def test_each_short_codex_session_of_a_loop_is_counted_and_none_of_a_loop_beside_it(wrapped, as_worker):
    daemon, env = as_worker
    job = wrapped("codex", ["Done."] * 20)
    next_step = job.model.next_step
    job.model.next_step = lambda request: time.sleep(0.2) or next_step(request)  # still faster than a real model

    def loop(rounds):
        return run_in_a_loop(job, rounds, "--done", "true", "--run", f"of-{rounds}", env=env)

    with ThreadPoolExecutor() as pool:
        assert [(it.returncode, "no cap" in it.stderr) for it in pool.map(loop, [5, 8])] == [(0, False)] * 2
    assert (calls_of(daemon, "of-5"), calls_of(daemon, "of-8"), job.model.calls) == (5, 8, 13)


@pytest.mark.parametrize("judge", ["own engine", "connected daemon"])
def test_a_loop_of_short_codex_sessions_is_stopped_at_its_cap(wrapped, live, tmp_path, judge):
    job, prices = wrapped("codex", ["Done."] * 30), "prices: {gpt-6.2-sol: {input: 0, output: 180}}"
    if judge == "own engine":
        (tmp_path / "watchd.yaml").write_text(f"version: 1\nlisten: 127.0.0.1:9\n{prices}")
    else:
        assert live(prices).cli("connect", "codex", env={"HOME": str(job.agent.home)}).returncode == 0
        job.agent.trust_hooks()
    done = run_in_a_loop(job, 30, "-c", tmp_path / "watchd.yaml", "--cap-usd", "0.0225")  # the third call passes it
    assert (done.returncode, 3 <= job.model.calls < 15) == (5, True)


def test_it_says_once_that_a_codex_without_a_session_file_is_not_counted(wrapped):
    done = run_in_a_loop(wrapped("codex", ["Done."] * 2), 2, "--done", "true", flags=["--ephemeral"])
    assert (done.returncode, done.stderr.count("`codex` whose session file could not be identified")) == (0, 1)


def test_it_says_that_a_gemini_beside_another_is_not_counted(wrapped):
    job = wrapped("gemini", ["$ touch began; until [ -e go ]; do sleep 0.1; done", "Done.", "Done."])
    other = job.agent.headless()
    eventually((job.work / "began").exists, 120)
    assert "`gemini` whose session file could not be identified" in run_in_a_loop(job, 1, "--done", "true").stderr
    (job.work / "go").touch()
    assert other.wait(180) == 0


def test_claude_code_without_hooks_counts_its_tokens(wrapped, as_worker):
    daemon, env = as_worker
    job = wrapped("claude", ["$ sleep 2", *WRITE])
    job.agent.add_settings(disableAllHooks=True)
    assert job.start(options=["--done", DONE, "--run", "job"], env=env).wait() == (0, 0)
    assert calls_of(daemon, "job") == 3


@each_program
def test_a_daemon_that_does_not_list_the_source_counts_the_tokens_of_a_run(wrapped, live, program):
    job, daemon = wrapped(program, WRITE), live(DAEMON.replace("RUNTIME: {}", ""))
    options = ["--verify", "--task", "report", "--run", "job", "-c", daemon.config]
    assert job.start(options=options).wait() == (0, 0)
    eventually(lambda: calls_of(daemon, "job") == 2)


@pytest.mark.parametrize("program", ["claude", "codex"])
def test_a_hook_on_the_users_command_line_still_runs(wrapped, program):
    job = wrapped(program, ["Done."], WRITE)
    if program == "claude":
        flags = ["--settings", json.dumps({"hooks": {"Stop": [entry("echo >> ~/stops")]}})]
    else:
        hook = 'hooks.Stop=[{hooks=[{type="command",command="echo >> ~/stops"}]}]'
        flags = ["-c", hook, "--dangerously-bypass-hook-trust"]
    assert job.start(*flags).wait() == (0, 1)
    assert (job.agent.home / "stops").read_text() == "\n\n"


def test_a_structured_answer_is_nudged_with_no_source(wrapped):
    answer = claude.tool("StructuredOutput", ok=True)
    job = wrapped("claude", [answer], [WRITE[0], answer])
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
    assert job.start("--json-schema", json.dumps(schema)).wait() == (0, 1)


def test_a_folder_that_gemini_does_not_trust_is_named_first_and_stays_untrusted(wrapped):
    job = wrapped("gemini", ["Done."], WRITE)
    job.settings.with_name("trustedFolders.json").unlink()
    assert job.start().wait() == (55, 0)
    assert "--skip-trust" in job.stderr.splitlines()[0]
    assert job.start("--skip-trust").wait() == (0, 1)
    assert not job.settings.with_name("trustedFolders.json").exists()


@pytest.mark.slow
@each_program
def test_a_check_that_outlasts_the_usual_hold_still_gives_a_nudge(wrapped, program):
    job = wrapped(program, ["$ touch began", "Done."], WRITE)
    assert job.start(done=f"{DONE} || {{ test -e began && sleep 70; false; }}").wait() == (0, 1)
