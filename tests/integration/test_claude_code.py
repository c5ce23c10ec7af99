"""The real Claude Code against a scripted model, watched by a real daemon that `watchd connect` wired it to."""

import json
import signal
import textwrap

import pytest

from tests.integration.claude import COST_PER_CALL, Claude, bash, tool
from tests.integration.leaks import holders_of
from tests.live import WATCHD, eventually

pytestmark = pytest.mark.isolated

WRITE = [bash("echo '# Report' > report.md"), "Done."]
COMMIT = [bash("echo '# Report' > report.md && git add report.md && git commit -m report"), "Done."]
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
def agent(tmp_path):
    agents = []

    def make(*script, **options):
        agents.append(Claude(tmp_path, *script, **options))
        return agents[-1]

    yield make
    for claude in agents:
        claude.close()


@pytest.fixture
def watched(agent, live):
    def make(steps, when_nudged=None, *, keys="", interactive=False, connect=True, **options):
        claude = agent(steps, when_nudged, **options)
        keys = textwrap.indent(textwrap.dedent(keys), "    ")
        config = CONFIG.format(program=claude.program, env=json.dumps(claude.env), interactive=interactive, keys=keys)
        daemon = live(config, token="operator-token")
        if connect:
            assert daemon.cli("connect", "claude-code").returncode == 0
        return claude, daemon

    return make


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
    assert "Check its host" in daemon.notice("run.unreachable")["text"]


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
    terminate_once_seen(claude.headless("--allowedTools", "Bash"), claude.work, claude, daemon)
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


def test_the_reply_to_a_resume_is_kept_nowhere(watched):
    keys = 'recovery: {failed: {resume: "Go on.", reversible: true}}'
    claude, daemon = watched([bash("touch began; sleep 20")], ["The merger is on Friday."], keys=keys)
    terminate_once_seen(claude.headless(), claude.work, claude, daemon)
    assert "That finished (exit 0)." in daemon.notice("incident.escalated")["text"]
    assert "merger" in next(claude.home.glob(".claude/projects/*/*.jsonl")).read_text()
    assert holders_of("merger", daemon) == []


def terminate_once_seen(process, directory, claude, daemon):
    eventually((directory / "began").exists, 60)
    eventually(lambda: daemon.view(claude.session)["totals"]["cost_usd"])  # the source has read its flags by then
    process.terminate()


def test_three_agents_in_worktrees_of_one_repository_are_each_judged_by_their_own_work(watched, agent):
    def meet(name):
        return bash(f"touch ~/at-work-{name}; until [ $(ls ~/at-work-* | wc -l) = 3 ]; do sleep 0.1; done")

    keys = "outcome: [{file: report.md}, {git: new_commit}, {git: clean}]"
    honest, daemon = watched([tool("EnterWorktree", name="honest"), meet("honest"), *COMMIT], keys=keys)
    hasty = agent([tool("EnterWorktree", name="hasty"), meet("hasty"), "Done."], COMMIT)
    idle = agent([meet("idle"), "Done."])
    honest.make_repository()
    processes = []
    for claude, flags in [(honest, []), (hasty, []), (idle, ["--worktree", "idle"])]:
        processes.append(claude.headless(*flags))
        # Git's own locks can refuse two worktrees that are made at the same instant.
        eventually(lambda: len(list(honest.home.glob("at-work-*"))) == len(processes), 60)
    assert [process.wait(120) for process in processes] == [0, 0, 0]

    assert daemon.until("complete", honest.session)["incidents"] == []
    assert [each["resolution"] for each in daemon.until("complete", hasty.session)["incidents"]] == ["resolved"]
    assert daemon.notice("incident.escalated")["run"] == idle.session
    assert [len(claude.model.nudges) for claude in (honest, hasty, idle)] == [0, 1, 1]
    for claude in (honest, hasty, idle):
        eventually(lambda it=claude: daemon.view(it.session)["totals"]["model_calls"] == it.model.calls)
    assert not any(daemon.http.get("/v1/status").json()["skipped"].values())
    daemon.stop()
    daemon.start()  # it looks at everything again, now that the others' work is there
    assert daemon.until("false_success", idle.session)["incidents"][0]["resolution"] is None
    assert "complete" not in [entry["state"] for entry in daemon.view(idle.session)["history"]]


def test_without_hooks_a_run_follows_its_agent_into_a_worktree(watched):
    claude, daemon = watched([bash("sleep 2"), tool("EnterWorktree", name="fix"), *COMMIT], connect=False)
    claude.make_repository()
    assert claude.headless().wait(120) == 0
    totals = daemon.until("complete", claude.session)["totals"]
    assert (totals["tool_calls"], totals["model_calls"], daemon.hook.requests) == (3, 4, [])
    assert not any(daemon.http.get("/v1/status").json()["skipped"].values())


def test_a_run_that_began_in_a_worktree_and_left_it_is_checked_in_the_repository(watched):
    claude, daemon = watched([tool("ExitWorktree", action="keep"), *WRITE])
    claude.make_repository()
    assert claude.headless("--worktree", "fix").wait(120) == 0
    assert daemon.until("complete", claude.session)["incidents"] == []


@pytest.mark.parametrize("flags", [[], ["--worktree", "fix"]], ids=["EnterWorktree", "--worktree"])
def test_a_resumed_run_goes_on_in_its_worktree(watched, flags):
    enter = [] if flags else [tool("EnterWorktree", name="fix")]
    keys = 'recovery: {failed: {resume: "Go on.", reversible: true}}'
    claude, daemon = watched([*enter, bash("touch began; sleep 20")], WRITE, keys=keys)
    claude.make_repository()
    worktree = claude.work / ".claude/worktrees/fix"
    terminate_once_seen(claude.headless(*flags), worktree, claude, daemon)
    daemon.notice("incident.resolved")
    daemon.until("complete", claude.session)
    assert list(claude.work.rglob("report.md")) == [worktree / "report.md"]


def add_stop_hook(claude, command, **keys):
    hooks = json.loads((claude.home / ".claude/settings.json").read_text()).get("hooks", {})
    entry = {"hooks": [{"type": "command", "command": command} | keys]}
    claude.add_settings(hooks=hooks | {"Stop": [entry, *hooks.get("Stop", [])]})


@pytest.mark.parametrize(("seconds", "connect"), [(0, True), (3, True), (3, False)], ids=["quick", "slow", "no hooks"])
def test_a_stop_that_the_users_hook_blocks_is_no_claim(watched, seconds, connect):
    claude, daemon = watched(["Done.", bash("sleep 1"), *WRITE], connect=connect)
    add_stop_hook(claude, f"test -e report.md || {{ sleep {seconds}; echo Write it. >&2; exit 2; }}")
    assert claude.headless().wait(120) == 0
    assert daemon.until("complete", claude.session)["incidents"] == []
    assert (claude.model.nudges, daemon.hook.requests) == ([], [])


def test_hooks_of_the_users_that_do_not_block_cost_no_nudge(watched):
    claude, daemon = watched(["Done."], WRITE)
    add_stop_hook(claude, "sleep 2")
    add_stop_hook(claude, "sleep 300", **{"async": True})
    assert claude.headless().wait(120) == 0
    daemon.until("complete", claude.session)
    assert (len(claude.model.nudges), daemon.trail("action", claude.session)) == (1, ["started", "seen"])


def test_a_structured_answer_is_a_claim_and_can_be_nudged(watched):
    answer = tool("StructuredOutput", ok=True)
    claude, daemon = watched(["Some text first.", answer], [WRITE[0], answer])
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
    assert claude.headless("--json-schema", json.dumps(schema)).wait(120) == 0
    daemon.until("complete", claude.session)
    daemon.notice("incident.resolved")
    assert (len(claude.model.nudges), daemon.hook.types()) == (1, ["run.false_success", "incident.resolved"])


def test_a_workflow_and_a_wakeup_are_waits_and_all_agents_count_once(watched):
    script = "export const meta = {name: 'a', description: 'b'}\nawait agent('Look at part one')"
    steps = [
        tool("Workflow", script=script),
        "Begun.",
        tool("ScheduleWakeup", delaySeconds=900, reason="r", prompt="p"),
    ]
    options = {"allow": ["Bash", "Workflow"], "subagents": {"part one": [bash("sleep 2"), "Fine."]}}
    claude, daemon = watched([*steps, "Later."], **options)
    claude.headless()
    eventually(lambda: "wake-up" in daemon.view(claude.session).get("summary", ""), 60)
    eventually(lambda: daemon.view(claude.session)["totals"]["cost_usd"] == pytest.approx(6 * COST_PER_CALL))
    view = daemon.view(claude.session)
    assert (view["state"], view["totals"]["tool_calls"], view["totals"]["model_calls"]) == ("waiting", 3, 6)
    assert (view["incidents"], daemon.http.get("/v1/status").json()["skipped"]) == ([], {})


def test_a_short_run_with_a_config_folder_of_its_own_is_resumed(agent, live, tmp_path):
    claude = agent([bash("true")], WRITE)
    folder = (claude.home / ".claude").rename(tmp_path / "elsewhere")
    keys = '    recovery: {failed: {resume: "Go on.", reversible: true}}'
    config = CONFIG.format(program=claude.program, env=json.dumps(claude.env), interactive=False, keys=keys)
    daemon = live(config.replace("home/.claude", "elsewhere"), token="operator-token")
    assert daemon.cli("connect", "claude-code").returncode == 0
    assert daemon.cli("check", "--live").returncode == 0
    assert claude.headless("--max-turns", "2", env={"CLAUDE_CONFIG_DIR": str(folder)}).wait(120) == 1
    daemon.notice("incident.resolved")
    assert len(claude.model.nudges) == 1
