"""The real OpenClaw gateway against a scripted model, watched by a real daemon set up as `watchd connect` says."""

import json
import textwrap
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from watchd.adapters.openclaw.ledger import read_ledger

from tests.integration.openclaw import COMMAND, COST_PER_CALL, OpenClaw, deferred, shell
from tests.live import eventually

pytestmark = pytest.mark.isolated

WRITE = [shell("seq 600 | tee report.md"), "Done."]  # enough output for OpenClaw to compress the row
SLOW = 240  # OpenClaw on a busy host
CONFIG = """
{sources}
    command: {command}
    env: {env}
tasks:
  report:
    match: {{runtime: openclaw, workdir: "{work}", labels: {labels}}}
    owner: ops
    mode: recover
    outcome: [{{file: report.md}}]
{keys}
"""
NUDGE = 'recovery: {false_success: {nudge: "Not done yet: {missing}"}}'


@pytest.fixture
def watched(tmp_path, live, cli):
    made = []

    def make(steps, when_nudged=None, *, keys=NUDGE, labels="{session: report}", subagent=(), more="", **settings):
        scripts = {"report": [steps, when_nudged] if when_nudged else [steps], "subagent": [subagent]}
        made.append(openclaw := OpenClaw(tmp_path, scripts, **settings))
        advice = cli("connect", "openclaw", "--home", openclaw.home).output
        config = CONFIG.format(
            sources=next(part for part in advice.split("\n\n") if part.startswith("sources:")).rstrip(),
            command=json.dumps(COMMAND),
            env=json.dumps(openclaw.env),
            work=openclaw.work,
            labels=labels,
            keys=textwrap.indent(textwrap.dedent(keys), "    "),
        )
        daemon = live(config + more)
        openclaw.start()
        return openclaw, daemon

    yield make
    for openclaw in made:
        openclaw.close()


def the_run(daemon):
    (run,) = eventually(lambda: daemon.http.get("/v1/runs?task=report").json()["runs"], SLOW)
    return run["run"]


def states(daemon, run):
    return {entry["state"] for entry in daemon.view(run)["history"]}


@pytest.mark.slow
def test_a_gateway_starts_however_often_its_database_is_read(tmp_path):
    """A plain read-only connection made about half of such starts fail."""
    for number in range(6):
        with closing(OpenClaw(tmp_path / str(number), {})) as openclaw, ThreadPoolExecutor(1) as thread:
            starting = thread.submit(openclaw.start)
            while wait([starting], timeout=0.001).not_done:
                read_ledger(openclaw.home, 0)
            starting.result()
            assert read_ledger(openclaw.home, 0).booted_at


def test_a_false_done_is_nudged_once_and_verified(watched):
    openclaw, daemon = watched(["Done."], WRITE)
    openclaw.begin("report")
    totals = daemon.until("complete", run := the_run(daemon), SLOW)["totals"]
    daemon.notice("incident.resolved")
    (nudge,) = openclaw.model.nudges["report"]
    assert nudge.startswith("Not done yet: report.md does not exist")
    assert daemon.hook.types() == ["run.false_success", "incident.resolved"]
    assert daemon.trail("action", run) == ["started", "seen"]
    assert (totals["tool_calls"], totals["model_calls"], totals["input_tokens"]) == (1, 3, 3000)
    assert totals["cost_usd"] == pytest.approx(3 * COST_PER_CALL)


def test_a_cron_firing_that_ignores_the_nudge_gets_no_second_one(watched):
    openclaw, daemon = watched(["Done."], labels="{job: nightly}")
    options = ["--name", "nightly", "--every", "6h", "--session", "isolated", "--no-deliver", "--timeout", "120000"]
    job = openclaw.cli("cron", "add", "--message", "Script report.", *options)
    openclaw.cli("cron", "run", job["id"])
    run = the_run(daemon)
    eventually(lambda: daemon.hook.notices("incident.escalated"), SLOW)
    assert daemon.trail("action", run) == ["started", "seen"]
    assert (daemon.view(run)["state"], len(openclaw.model.nudges["report"])) == ("false_success", 1)


def test_an_approved_interrupt_stops_a_hung_command_and_redirects_the_agent(watched):
    keys = """
        window: 10s
        tool_timeout: 15s
        recovery: {stuck: {interrupt: "Try another way."}}
    """
    openclaw, daemon = watched([shell("sleep 600", yieldMs=120_000)], [shell("sleep 3"), *WRITE], keys=keys)
    openclaw.begin("report")
    run = the_run(daemon)
    eventually(lambda: daemon.view(run)["reasons"] == ["tool_overdue"], SLOW)
    assert (
        daemon.cli(
            "approve", eventually(lambda: daemon.hook.notices("approval.requested"))[-1]["data"]["approval"]["id"]
        ).returncode
        == 0
    )
    daemon.until("complete", run, SLOW)
    assert len(openclaw.model.nudges["report"]) == 1
    assert daemon.trail("action", run) == ["started", "seen"]
    assert "ended" not in states(daemon, run)


def test_a_nudged_turn_that_passes_its_cost_limit_is_halted(watched):
    keys = 'recovery: {false_success: {nudge: "Not done."}, max_cost_usd: 0.01}'
    openclaw, daemon = watched(["Done."], [shell("sleep 2")], keys=keys)
    openclaw.begin("report")
    assert daemon.until("ended", run := the_run(daemon), SLOW)["reasons"] == ["cancelled"]
    assert "halted" in daemon.trail("action", run)


def test_a_runaway_is_aborted_at_its_cap(watched):
    steps = [shell(f"sleep 2; echo {number}") for number in range(60)]
    openclaw, daemon = watched(steps, keys=f"cap: {{run_usd: {1.5 * COST_PER_CALL}}}")
    openclaw.begin("report")
    assert daemon.until("failed", the_run(daemon), SLOW)["reasons"] == ["cap_reached"]
    assert daemon.notice("cap.reached")["stopped"] and daemon.hook.types() == ["cap.reached"]


def test_retries_a_crash_and_a_background_command_are_left_to_openclaw(watched):
    steps = [429, 429, 429, shell("touch begun; sleep 600", yieldMs=120_000), shell("sleep 25; seq 9 | tee report.md")]
    openclaw, daemon = watched([*steps, "Done."], keys=f"startup: 0s\n{NUDGE}")
    openclaw.begin("report")
    run = the_run(daemon)
    assert daemon.until("waiting", run, SLOW)["window"]["dependency"]["kind"] == "rate_limit"
    eventually((openclaw.work / "begun").exists, SLOW)
    openclaw.kill()
    daemon.until("unreachable", run)
    openclaw.start()
    daemon.until("complete", run, SLOW)
    assert not states(daemon, run) & {"false_success", "failed", "stuck"}
    assert (openclaw.model.nudges["report"], daemon.trail("action", run)) == ([], [])


def test_a_subagent_is_awaited_also_with_tls_and_a_store_outside_the_home(watched, tmp_path):
    steps = [deferred("sessions_spawn", task="Script subagent."), "It has begun.", "Done."]
    work = [shell("sleep 20", yieldMs=120_000), "Here is the news."]
    store = str(tmp_path / "store/{agentId}/sessions.json")
    openclaw, daemon = watched(steps, WRITE, subagent=work, tls=True, store=store)
    openclaw.begin("report")
    run = the_run(daemon)
    assert daemon.until("waiting", run, SLOW)["window"]["dependency"]["kind"] == "background"
    assert daemon.hook.types() == []
    daemon.until("complete", run, SLOW)  # its answer to the report was a false "Done"
    assert (len(openclaw.model.nudges["report"]), daemon.trail("action", run)) == (1, ["started", "seen"])
    assert not states(daemon, run) & {"unreachable", "uncertain"}


def test_heartbeats_that_spend_or_loop_are_reported_and_not_acted_on(watched):
    steps = [*[shell("ls"), "NO_REPLY"] * 3, *[shell("sleep 1; cat inbox")] * 8, "NO_REPLY"]
    task = "  heartbeats: {match: {labels: {chore: heartbeat}}, owner: ops, mode: recover, max_idle_cost_usd: 0.01,"
    heartbeat = {"every": "30s", "timeoutSeconds": SLOW, "target": "none", "prompt": "Script report."}
    _, daemon = watched(steps, more=task + " recovery: {stuck: {nudge: true}}}", heartbeat=heartbeat)
    spend = eventually(lambda: daemon.hook.notices("alert.spend_without_progress"), SLOW)[0]["data"]
    assert spend["cost_usd"] == pytest.approx(6 * COST_PER_CALL)  # no single one of the three passed the limit
    run = eventually(lambda: daemon.hook.notices("alert.repeating"), SLOW)[0]["data"]["run"]
    daemon.until("ended", run, SLOW)
    assert states(daemon, run) <= {"starting", "working", "ended"}
