"""Failures that users of other agent and monitoring tools have reported, each with watchd's answer.

The two that concern OpenTelemetry (unfinished spans, a malformed attribute) are tested in tests/otel/.
"""

import json
import os
import time
from collections import Counter
from functools import partial
from urllib.parse import urlsplit

import pytest

from tests.hooks import claude_events
from tests.probes.bench import Bench, run_probe
from watchd.units import parse_time

NUDGES = """
mode: recover
window: 1m
outcome: [{file: /out.md}]
recovery: {stuck: {nudge: Try another way.}, false_success: {nudge: "Not done: {missing}"}}
"""
RETRIES = """
mode: recover
recovery:
  failed: {command: [retry], reversible: true}
  unreachable: {command: [restart], reversible: true}
  max_per_day: 1000
"""


def hook(t, name, **payload):
    payload |= {"hook_event_name": name, "session_id": "r1"}
    t.ingest(claude_events(t, payload, "cli", pid=42, task="job"), "claude_code")
    return t.collect()


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def probing(timeline, bench):
    """A timeline that starts now, and whose probes are the real ones."""

    def make(task):
        bench.begin()
        t = timeline(f"workdir: {bench.work}\n{task}", start=bench.since)
        t.result_of = partial(run_probe, config=t.config)
        return t

    return make


def test_polling_a_long_build_is_not_stuck_inside_the_window_and_is_waiting_once_declared(timeline):
    t = timeline("window: 2m")
    poll = partial(t.send, "tool", name="status", args="build", result="running")
    t.wait("110s", "10s", poll)
    t.send("wait", dependency="background")
    t.wait("5m", "10s", poll)
    assert (t.states(), t.view()["alerts"]) == (["working", "waiting"], [])


def test_a_batch_edit_that_repeats_its_tools_is_working_while_progress_rises(timeline):
    t = timeline("window: 1m\nprogress: {command: [count]}")

    def edit():
        t.progress += 1
        t.send("tool", name="edit", args="next", result="ok")

    t.wait("130s", "1s", edit)
    assert (t.states(), t.told()) == (["starting", "working"], [])


def test_a_costly_login_loop_raises_an_alert_before_the_window_ends_and_is_then_stuck(timeline):
    t = timeline("window: 3m")

    def attempt():
        t.send("usage", cost_usd=32 / 236)
        t.send("tool", name="login", args="admin", result="denied", ok=False)

    t.wait("236s", "1s", attempt)
    assert t.told() == ["alert.repeating", "alert.spend_without_progress", "run.stuck"]


def test_a_live_process_with_a_dead_stream_is_stuck_and_ending_it_needs_approval(timeline):
    t = timeline('window: 1m\nmode: recover\nrecovery: {stuck: {command: [kill, "{pid}"]}}')
    t.send("start", pid=42)
    t.send("tool", name="read", args="a")
    t.wait("3m")
    assert (t.state(), t.told(), t.verbs()) == ("stuck", ["run.stuck", "approval.requested"], [])


def test_a_nightly_run_that_writes_nothing_is_unreachable_after_the_grace(timeline):
    t = timeline('schedule: {cron: "0 3 * * *", grace: 5m}', start=parse_time("2027-01-15T02:59:00Z"))
    t.wait("359s")
    assert t.told() == []
    t.wait("1s")
    assert t.state("job@2027-01-15T03:00:00Z") == "unreachable"


def test_a_file_that_was_only_reported_is_a_false_success_that_names_it(probing, bench):
    t = probing("outcome: [{file: a.md}, {file: b.md}]")
    t.send("start")
    bench.write("a.md", "written")
    t.send("claim")
    assert t.notices("run.false_success")[0]["summary"] == "It says that it is done, but b.md does not exist."


def test_an_edited_makefile_is_uncertain_when_it_is_pinned(probing, bench):
    bench.write("Makefile", "test: all")
    t = probing('outcome: [{command: ["true"], pin: [Makefile]}]')
    t.send("start")
    t.restart()
    bench.write("Makefile", "test: those-that-pass")
    t.send("claim")
    assert (t.state(), "Makefile is pinned" in t.view()["summary"]) == ("uncertain", True)


def test_a_turn_that_ends_while_subagents_work_is_waiting_with_no_notice_or_check(timeline):
    t = timeline(NUDGES)
    hook(t, "UserPromptSubmit", prompt="go")
    hook(t, "Stop", background_tasks=[{"status": "running"}])
    t.wait("3m")
    assert (t.state(), t.view()["window"]["dependency"]["kind"], t.told(), t.probed) == (
        "waiting",
        "background",
        [],
        [],
    )


def test_a_stop_hook_never_fights_a_wait_and_nudges_once_at_most(timeline):
    t = timeline(NUDGES)
    t.wait("2m", "10s", lambda: hook(t, "Stop", background_tasks=[{"status": "running"}]))
    assert t.nudges == []
    t.wait("2m", "10s", lambda: hook(t, "Stop", stop_hook_active=False))
    assert t.nudges == ["Not done: out.md does not exist"]


def test_a_permission_prompt_is_never_nudged_even_when_overdue(timeline):
    t = timeline(NUDGES + "wait_due: 2m")
    hook(t, "UserPromptSubmit", prompt="go")
    hook(t, "PermissionRequest", tool_name="Bash")
    t.wait("4m", "10s", t.collect)
    assert (t.states(), t.nudges, t.orders) == (["starting", "waiting", "uncertain"], [], [])


def test_a_usage_limit_is_a_wait_and_spends_no_attempt(timeline):
    t = timeline(RETRIES)
    hook(t, "StopFailure", error="rate_limit")
    t.wait("3m")
    assert (t.state(), t.view()["window"]["dependency"]["kind"], t.verbs()) == ("waiting", "rate_limit", [])
    hook(t, "StopFailure", error="server_error")
    t.wait("3s")
    assert t.verbs() == ["start"]


def test_an_old_heartbeat_does_not_kill_a_new_run_and_a_restart_refills_no_attempt(timeline):
    t = timeline(RETRIES + "heartbeat: 10s\nstartup: 1m")
    t.send("heartbeat", at=t.now - 86400)
    t.wait("59s")
    assert (t.states(), t.verbs()) == (["starting"], [])
    t.wait("5s")
    t.send("start", run="r2", retry_of="r1")
    t.finish()
    t.restart()
    t.wait("2m")
    assert (t.state("r2"), t.trail("decision", "r2"), t.verbs()) == ("unreachable", ["attempts_spent"], ["start"])


def test_a_nudge_that_never_arrives_leaves_the_run_stuck_and_escalates_with_no_second_try(timeline):
    t = timeline(NUDGES)
    t.repeat("5m")
    assert (t.state(), t.nudges, len(t.notices("incident.escalated"))) == ("stuck", ["Try another way."], 1)


def test_one_outage_gives_one_digest_and_no_recovery(timeline):
    t = timeline(RETRIES)
    for number in range(50):
        t.send("start", run=f"r{number}", pid=42)
    for number in range(50):
        t.process("gone", run=f"r{number}")
    t.wait("70s")
    assert (Counter(t.told()), t.verbs()) == ({"run.unreachable": 20, "brake.on": 1, "digest": 1}, [])
    assert t.trail("decision")[-1] == "braked"


def test_a_mail_scanner_that_opens_the_link_leaves_the_approval_pending(live):
    daemon = live('tasks: {job: {owner: ops, mode: recover, recovery: {failed: {command: ["true"]}}}}')
    daemon.send("end", status="error")
    link = urlsplit(daemon.notice("approval.requested")["approval"]["url"])
    for method in ("HEAD", "GET"):
        assert daemon.http.request(method, f"{link.path}?{link.query}&decision=approve").status_code == 200
    assert daemon.view()["incident"]["approval"]["status"] == "pending"


@pytest.mark.parametrize(
    ("start", "run_after"),
    [
        pytest.param("2027-03-28T01:59:00+01:00", "1m", id="skipped, and run at 03:00"),
        pytest.param("2027-10-31T01:59:00+02:00", "1m", id="repeated, and run the first time"),
        pytest.param("2027-10-31T01:59:00+02:00", "61m", id="repeated, and run the second time"),
    ],
)
def test_a_clock_change_at_two_gives_no_false_unreachable(timeline, start, run_after):
    t = timeline('schedule: {cron: "0 2 * * *", timezone: Europe/Berlin, grace: 1m}', start=parse_time(start))
    t.wait(run_after)
    t.send("claim")
    t.wait(parse_time(start) + 64 * 60 - t.now)
    assert t.told() == []


def test_usage_that_repeats_across_lines_and_files_counts_once(cli, tmp_path):
    usage = {"input_tokens": 100, "output_tokens": 10}
    for session in ("original", "fork"):
        line = {"type": "assistant", "sessionId": session, "timestamp": "2026-12-25T10:00:00Z", "requestId": "q1"}
        lines = [line | {"uuid": uuid, "message": {"usage": usage, "content": []}} for uuid in "abc"]
        (tmp_path / f"{session}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    totals = [json.loads(line)["totals"] for line in cli("scan", "--json", tmp_path).stdout.splitlines()]
    assert [sum(each[key] or 0 for each in totals) for key in ("model_calls", "input_tokens")] == [1, 100]


def test_a_git_probe_never_takes_the_index_lock(bench):
    bench.git("init")
    bench.commit()
    os.utime(bench.work / "a.txt", (1, time.time() - 60))  # a plain `git status` would now write a new index
    index = bench.work / ".git/index"
    before = index.read_bytes()
    assert bench.check({"git": "clean"})[0] == "pass"
    assert index.read_bytes() == before
    bench.git("status")
    assert index.read_bytes() != before
