"""The real Claude Code against a scripted model, watched by a real daemon that `watchd connect` wired it to."""

import json
import signal
import textwrap

import pytest

from tests.integration.claude import COST_PER_CALL, Claude, bash
from tests.live import WATCHD, eventually

pytestmark = pytest.mark.isolated

WRITE = [bash("echo '# Report' > report.md"), "Done."]
CONFIG = """
auth: {{ingest_token: ingest-token, operators: {{oncall: operator-token}}}}
sources: {{claude_code: {{home: FOLDER/home/.claude, command: ["{program}"]}}}}
defaults:
  owner: ops
  mode: recover
  env: {env}
  outcome: [{{file: report.md}}]
  recovery:
    false_success: {{nudge: "Not done yet: {{missing}}"}}
    stuck: {{nudge: "You are repeating {{step}}."}}
tasks:
  report:
    match: {{runtime: claude_code, workdir: FOLDER/work, interactive: {interactive}}}
{keys}
"""


@pytest.fixture
def watched(tmp_path, live):
    agents = []

    def make(steps, when_nudged=None, *, keys="", interactive=False, connect=True, **options):
        agents.append(claude := Claude(tmp_path, steps, when_nudged, **options))
        keys = textwrap.indent(textwrap.dedent(keys), "    ")
        config = CONFIG.format(program=claude.program, env=json.dumps(claude.env), interactive=interactive, keys=keys)
        daemon = live(config, token="operator-token")
        if connect:
            assert daemon.cli("connect", "claude-code").returncode == 0
        return claude, daemon

    yield make
    for claude in agents:
        claude.close()


def test_a_false_done_is_nudged_once_and_ends_complete(watched):
    claude, daemon = watched(["Done."], WRITE)
    assert claude.headless().wait(120) == 0
    daemon.until("complete", claude.session)
    assert len(claude.model.nudges) == 1
    assert claude.model.nudges[0].startswith("Not done yet: report.md does not exist")
    daemon.notice("incident.resolved")
    assert daemon.hook.types() == ["run.false_success", "incident.resolved"]
    assert daemon.trail("action", claude.session) == ["started", "seen"]
    totals = daemon.view(claude.session)["totals"]
    assert (totals["tool_calls"], totals["model_calls"], totals["input_tokens"]) == (1, 3, 3 * 6400)
    assert totals["cost_usd"] == pytest.approx(3 * COST_PER_CALL)


def test_a_model_that_ignores_the_nudge_gets_no_second_one(watched):
    claude, daemon = watched(["Done."])
    assert claude.headless().wait(120) == 0
    assert "report.md does not exist" in daemon.notice("incident.escalated")["text"]
    assert daemon.view(claude.session)["state"] == "false_success"
    assert (len(claude.model.nudges), claude.model.calls) == (1, 2)
    assert daemon.hook.types() == ["run.false_success", "incident.escalated"]


def test_a_healthy_run_is_left_alone(watched):
    claude, daemon = watched(WRITE)
    assert claude.headless().wait(120) == 0
    assert daemon.until("complete", claude.session)["incidents"] == []
    assert (claude.model.nudges, claude.model.calls, daemon.hook.requests) == ([], 2, [])


def test_a_loop_becomes_stuck_and_the_nudge_comes_with_a_tool_result(watched):
    claude, daemon = watched([bash("sleep 0.3; echo pending")], WRITE, keys="window: 8s")
    assert claude.headless().wait(120) == 0
    history = daemon.until("complete", claude.session)["history"]
    assert "the same Bash call" in next(entry["summary"] for entry in history if entry["state"] == "stuck")
    assert [nudge[:37] for nudge in claude.model.nudges] == ["You are repeating the same Bash call."]


def test_a_permission_prompt_is_waiting_with_one_notice_and_no_nudge(watched):
    claude, daemon = watched(WRITE, allow=(), interactive=True, keys="window: 10s\nnotify_after: 1s")
    claude.interactive()
    daemon.until("waiting", claude.session, 60)
    eventually(lambda: daemon.view(claude.session)["window"]["dependency"]["waited_s"] > 12)
    assert daemon.view(claude.session)["state"] == "waiting"
    assert daemon.hook.types() == ["run.waiting"]
    assert not (claude.work / "report.md").exists()
    claude.tmux("send-keys", "Enter")
    daemon.until("complete", claude.session)
    assert claude.model.nudges == []


def test_kill_9_is_unreachable(watched):
    claude, daemon = watched([bash("touch began; sleep 20")])
    process = claude.headless()
    eventually((claude.work / "began").exists, 60)
    process.kill()
    assert daemon.until("unreachable", claude.session)["window"]["down_reason"] == "process_gone"
    assert "Check the host" in daemon.notice("run.unreachable")["text"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["down", "hung"])
def test_without_watchd_the_agent_finishes_as_usual(watched, how):
    claude, daemon = watched(WRITE)
    daemon.process.send_signal(how)
    assert claude.headless().wait(120) == 0
    assert (claude.work / "report.md").exists()
    lines = [json.loads(line) for line in claude.output.read_text().splitlines()]
    assert lines[-1]["result"] == "Done."
    assert not any(line.get("stderr") or line.get("outcome") == "error" for line in lines)
    assert "hook_non_blocking_error" not in next(claude.home.glob(".claude/projects/*/*.jsonl")).read_text()

    daemon.kill()
    daemon.start().until("complete", claude.session)  # from the transcript
    assert daemon.hook.requests == []


def test_an_idle_session_with_no_hooks_is_nudged_through_its_inbox(watched):
    claude, daemon = watched(["Done."], WRITE, interactive=True, connect=False)
    claude.interactive()
    daemon.until("complete", claude.session, 90)
    assert len(claude.model.nudges) == 1
    assert daemon.trail("action", claude.session) == ["started", "seen"]


def test_an_interrupt_stops_the_turn_and_then_sends_its_message(watched):
    keys = 'window: 8s\nrecovery: {stuck: {interrupt: "Stop polling."}}'
    claude, daemon = watched([bash("sleep 0.3; echo pending")], WRITE, interactive=True, keys=keys)
    claude.interactive()
    daemon.until("stuck", claude.session, 90)
    assert daemon.cli("approve", daemon.notice("approval.requested")["approval"]["id"]).returncode == 0
    assert daemon.until("complete", claude.session, 60)["incidents"][0]["resolution"] == "resolved"
    assert any(nudge.startswith("Stop polling.") for nudge in claude.model.nudges)


def test_a_nudged_turn_that_passes_its_cost_limit_is_halted(watched):
    claude, daemon = watched(["Done."], [bash("sleep 0.3; date +%N")], keys="recovery: {max_cost_usd: 0.02}")
    claude.headless().wait(120)
    assert daemon.notice("incident.escalated")["escalation"] == "cost_limit"
    assert "halted" in daemon.trail("action", claude.session)


def test_an_exited_run_is_resumed_with_its_flags_and_the_remaining_budget(watched):
    keys = 'budget_usd: 1\nrecovery: {failed: {resume: "Go on: {missing}", reversible: true}}'
    claude, daemon = watched([bash("touch began; sleep 20")], WRITE, allow=(), keys=keys)
    process = claude.headless("--allowedTools", "Bash")
    eventually((claude.work / "began").exists, 60)
    eventually(lambda: daemon.view(claude.session)["totals"]["cost_usd"])
    process.terminate()
    daemon.notice("incident.resolved")
    view = daemon.until("complete", claude.session)
    assert len(claude.model.nudges) == 1
    (incident,) = view["incidents"]
    assert incident["action"]["action"].endswith("--max-budget-usd 0.9910 --permission-mode manual --allowedTools Bash")


@pytest.mark.parametrize("script", [False, True], ids=["directly", "from a script"])
def test_under_watchd_run_claude_code_reports_to_the_commands_run(watched, script):
    claude, daemon = watched([bash("true"), "Done."], WRITE)
    daemon.stop()
    daemon.config.write_text(daemon.config.read_text().replace("runtime: claude_code, ", ""))
    daemon.start()
    wrapper = [*WATCHD, "run", "-c", daemon.config, "--run", "nightly", "--"]
    then_write = ["sh", "-c", '"$@" && touch report.md', "sh"] * script
    assert claude.headless(prefix=[*wrapper, *then_write]).wait(120) == 0
    daemon.until("complete", "nightly")
    eventually(
        lambda: daemon.view("nightly")["totals"]["cost_usd"] == pytest.approx(claude.model.calls * COST_PER_CALL)
    )
    assert len(claude.model.nudges) == (0 if script else 1)
    assert [run["run"] for run in daemon.http.get("/v1/runs").json()["runs"]] == ["nightly"]
