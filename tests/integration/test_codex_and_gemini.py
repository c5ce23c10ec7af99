"""The real Codex CLI and Gemini CLI against a scripted model, wired to a real daemon by `watchd connect`."""

import json
import shutil
import textwrap

import psutil
import pytest

from tests.integration.codex import Codex
from tests.integration.gemini import Gemini
from tests.integration.leaks import holders_of
from tests.integration.scripted_agent import PROMPT, shell
from tests.live import WATCHD, eventually

pytestmark = pytest.mark.isolated
both = pytest.mark.parametrize("runtime", ["codex", "gemini"])

WRITE = [shell("echo '# Report' > report.md"), "Done."]
CONFIG = """
auth: {{ingest_token: ingest-token, operators: {{oncall: operator-token}}}}
sources: {{{runtime}: {{command: {program}}}}}
defaults:
  owner: ops
  mode: recover
  env: {env}
  outcome: [{{file: report.md}}]
  recovery:
    false_success: {{nudge: "Not done yet: {{missing}}"}}
    repeating: {{nudge: "You are repeating {{step}}."}}
tasks:
  wrapped: {{workdir: FOLDER/work}}
  report:
    match: {{runtime: {runtime}, workdir: FOLDER/work, interactive: {interactive}}}
{keys}
"""


@pytest.fixture
def watched(tmp_path, live):
    agents = []

    def make(runtime, steps, when_nudged=None, *, keys="", interactive=False, trust=True):
        agents.append(agent := {"codex": Codex, "gemini": Gemini}[runtime](tmp_path, steps, when_nudged))
        facts = {"program": json.dumps(agent.program), "env": json.dumps(agent.env), "interactive": interactive}
        keys = textwrap.indent(textwrap.dedent(keys), "    ")
        daemon = live(CONFIG.format(runtime=runtime, keys=keys, **facts), token="operator-token")
        connected = daemon.cli("connect", runtime)
        assert connected.returncode == 0, connected.stderr
        if runtime == "codex" and trust:
            agent.trust_hooks()
        return agent, daemon

    yield make
    for agent in agents:
        agent.close()


def runs_of(daemon):
    pages = (daemon.http.get("/v1/runs", params={"closed": closed}).json() for closed in (False, True))
    return sorted({run["run"] for page in pages for run in page["runs"]})


def only_run(daemon):
    [run] = eventually(lambda: runs_of(daemon), 90)
    return run


def assert_counted_once(agent, daemon, run, steps):
    served = (steps, agent.model.input_tokens, agent.model.output_tokens)
    eventually(lambda: (daemon.view(run)["totals"]["input_tokens"] or 0) >= served[1])
    totals = daemon.view(run)["totals"]
    assert (totals["tool_calls"], totals["input_tokens"], totals["output_tokens"]) == served
    assert daemon.http.get("/v1/status").json()["skipped"] == {}


@both
def test_an_honest_run_is_complete_and_untouched(watched, runtime):
    agent, daemon = watched(runtime, WRITE)
    assert agent.headless().wait(180) == 0
    run = only_run(daemon)
    assert daemon.until("complete", run)["incidents"] == []
    assert (agent.model.nudges, agent.model.calls, daemon.hook.requests) == ([], 2, [])
    assert_counted_once(agent, daemon, run, steps=1)


@both
def test_a_false_done_is_nudged_once_and_ends_complete_and_no_text_of_it_is_kept(watched, runtime):
    agent, daemon = watched(runtime, ["Done: merger"], [shell("echo merger | tee report.md"), "Done."])
    assert agent.headless().wait(180) == 0
    run = only_run(daemon)
    daemon.until("complete", run)
    assert [nudge[:38] for nudge in agent.model.nudges] == ["Not done yet: report.md does not exist"]
    daemon.notice("incident.resolved")
    assert daemon.hook.types() == ["run.false_success", "incident.resolved"]
    assert daemon.trail("action", run) == ["started", "seen"]
    assert_counted_once(agent, daemon, run, steps=1)
    assert holders_of("merger", daemon) == holders_of(PROMPT, daemon) == []


@both
def test_a_model_that_ignores_the_nudge_gets_no_second_one_also_beside_a_hook_that_blocks(watched, runtime):
    agent, daemon = watched(runtime, [shell("echo 1"), "Done.", shell("echo 2"), "Done.", shell("echo 3"), "Done."])
    path, event = (agent.settings, "AfterAgent") if runtime == "gemini" else (agent.home / ".codex/hooks.json", "Stop")
    block = json.dumps({"decision": "block", "reason": "Run the tests."})
    twice = f"cat >/dev/null; echo >>~/stops; if [ $(wc -l <~/stops) -le 2 ]; then echo '{block}'; fi"
    settings = json.loads(path.read_text())
    settings["hooks"][event].insert(0, {"hooks": [{"type": "command", "command": twice}]})
    path.write_text(json.dumps(settings))
    if runtime == "codex":
        agent.trust_hooks()
    assert agent.headless().wait(180) == 0
    daemon.notice("incident.escalated")
    assert (len(agent.model.nudges), agent.model.calls) == (1, 6)
    assert daemon.view(only_run(daemon))["state"] == "false_success"


@both
def test_an_api_failure_is_failed_and_never_a_claim(watched, runtime):
    agent, daemon = watched(runtime, [shell("true"), 500])
    assert agent.headless().wait(180) != 0
    history = daemon.until("failed", only_run(daemon))["history"]
    assert {"false_success", "complete"}.isdisjoint(entry["state"] for entry in history)
    daemon.notice("run.failed")
    assert (daemon.hook.types(), agent.model.nudges) == (["run.failed"], [])


@both
@pytest.mark.parametrize("fault", ["daemon down", "script missing"])
def test_the_agent_finishes_as_usual_whatever_is_broken(watched, runtime, fault):
    agent, daemon = watched(runtime, WRITE)
    daemon.kill() if fault == "daemon down" else shutil.rmtree(agent.home / f".{runtime}/watchd")
    assert agent.headless().wait(180) == 0
    assert (agent.model.calls, (agent.work / "report.md").exists()) == (2, True)
    assert "watchd" not in agent.output.read_text()
    if fault == "daemon down":  # the session's file tells what it missed
        daemon.start().until("complete", run := only_run(daemon))
        assert_counted_once(agent, daemon, run, steps=1)


@both
def test_a_loop_is_nudged_beside_a_tools_result(watched, runtime):
    # Gemini stops by itself at five equal calls in a row.
    steps = [shell("sleep 0.5; cat missing"), shell("sleep 0.5; cat absent")] * 20
    agent, daemon = watched(runtime, [*steps, "Done."], [shell("sleep 3"), *WRITE])  # time to read the proof
    assert agent.headless().wait(180) == 0
    daemon.until("complete", run := only_run(daemon))
    assert [nudge[:18] for nudge in agent.model.nudges] == ["You are repeating "]
    assert agent.model.calls < len(steps)
    eventually(lambda: daemon.trail("action", run) == ["started", "seen"])


@both
def test_a_resume_finishes_the_work_with_the_flags_of_the_run(watched, runtime):
    keys = "recovery: {failed: {resume: Go on., reversible: true}}"
    agent, daemon = watched(runtime, [shell("true"), 400], WRITE, keys=keys)
    if runtime == "codex":  # as for Gemini, nothing but a flag lets it write
        agent.config.write_text(agent.config.read_text().replace("workspace-write", "read-only"))
    assert agent.headless(*(["-s", "workspace-write"] if runtime == "codex" else [])).wait(180) != 0
    daemon.notice("run.failed")
    daemon.until("complete", run := only_run(daemon), 120)
    assert [nudge[:6] for nudge in agent.model.nudges] == ["Go on."]
    assert_counted_once(agent, daemon, run, steps=2)


@both
def test_under_watchd_run_there_is_one_run_also_in_github_actions(watched, runtime):
    agent, daemon = watched(runtime, ["Done."], WRITE)
    (command := agent.home / runtime).write_text(f'#!/bin/sh\nexec {" ".join(agent.program)} "$@"\n')
    command.chmod(0o755)
    agent.program = [*WATCHD, "run", "-c", daemon.config, "--task", "wrapped", "--run", "job", "--", command]
    assert agent.headless(env={"GITHUB_SHA": "0" * 40}).wait(180) == 0
    daemon.until("complete", "job")
    assert_counted_once(agent, daemon, "job", steps=1)
    assert (runs_of(daemon), len(agent.model.nudges)) == (["job"], 1)


def test_untrusted_codex_hooks_are_named_and_the_session_file_still_shows_a_kill(watched):
    agent, daemon = watched("codex", [shell("touch began; sleep 60", yield_time_ms=30000)], trust=False)
    checked = daemon.cli("check", "--live")
    assert checked.returncode and "not trusted" in checked.stdout and "it is set up" not in checked.stdout
    process = agent.headless()
    eventually((agent.work / "began").exists, 90)
    eventually(lambda: daemon.view(only_run(daemon))["totals"]["input_tokens"])
    for child in psutil.Process(process.pid).children():
        child.kill()
    assert daemon.until("unreachable", only_run(daemon))["window"]["down_reason"] == "process_gone"
    agent.trust_hooks()
    checked = daemon.cli("check", "--live")
    assert checked.returncode == 0 and "they are trusted" in checked.stdout


def test_connecting_again_and_removing_keep_the_users_own_codex_hooks_trusted(watched):
    agent, daemon = watched("codex", ["Done."], trust=False)
    settings = json.loads((path := agent.home / ".codex/hooks.json").read_text())
    settings["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": "touch ~/stopped"}]})
    path.write_text(json.dumps(settings))
    agent.trust_hooks()
    daemon.cli("connect", "codex", "--token", "another")
    assert json.loads(path.read_text()) == settings
    daemon.cli("connect", "codex", "--remove")
    assert agent.headless().wait(180) == 0
    assert (agent.home / "stopped").exists() and "watchd" not in path.read_text()


@both
def test_a_permission_prompt_is_waiting_and_an_api_error_in_a_chat_is_no_claim(watched, runtime):
    ask = {"sandbox_permissions": "require_escalated", "justification": "May I?"} if runtime == "codex" else {}
    keys = "notify_after: 1s\nrecovery: {failed: {command: [kill, '{pid}']}, false_success: {nudge: Go on.}}"
    agent, daemon = watched(runtime, [shell("touch asked", **ask), 400], interactive=True, keys=keys)
    agent.interactive()
    daemon.until("waiting", run := only_run(daemon), 90)
    daemon.notice("run.waiting")
    eventually(lambda: agent.tmux("send-keys", "Enter") or (agent.work / "asked").exists())
    history = daemon.until("failed", run)["history"]
    assert "false_success" not in [entry["state"] for entry in history] and agent.model.nudges == []
    # Codex's windows share one server, which no action may be aimed at.
    eventually(lambda: ("no_pid" if runtime == "codex" else "needs_approval") in daemon.trail("decision", run))
