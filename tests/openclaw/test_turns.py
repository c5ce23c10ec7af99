"""What is a request, a wait or an end, and when watchd keeps its hands off."""

import pytest

from tests.openclaw.home import AGENT_DB, STATE_DB, TASK, calls, result, says, user


def test_a_nudge_is_seen_and_does_not_earn_another(home):
    claw = home("false-done").show("end")
    claw.append(user("[Fri 2026-12-25 16:40 UTC] [watchd] Not done."), says("Done."))
    claw.wait(10)
    assert claw.t.trail("action", claw.run()["run"]) == ["started", "seen"]
    assert (claw.t.verbs(), claw.t.told()) == (["push"], ["run.false_success", "incident.escalated"])


def test_a_new_request_does(home):
    claw = home("false-done").show("end")
    claw.append(user("Now the second report."), says("Done."))
    claw.wait(10)
    assert claw.t.verbs() == ["push", "push"]


def test_a_nudge_that_opened_a_new_session_is_not_followed_by_another(home):
    claw = home("false-done")
    claw.look()
    claw.put("end")
    claw.sql(AGENT_DB, "UPDATE transcript_events SET event_json = replace(event_json, 'Write rep', '[watchd] rep')")
    claw.wait(10)
    assert (claw.run()["state"], claw.t.orders) == ("false_success", [])


def test_a_nudged_turn_past_its_cost_limit_is_halted_once(home):
    claw = home("false-done").show("end")
    claw.set_status("running")
    claw.append(user("[watchd] Not done."), calls("a") | {"usage": says("", cost=3)["usage"]})
    claw.wait(20)
    assert claw.t.verbs() == ["push", "halt"]


def test_a_heartbeat_is_a_run_apart_and_leaves_the_verdict_alone(home):
    claw = home("working")
    claw.t.outcome = "pass"
    before = claw.show("end").run()
    claw.t.outcome = "fail"
    claw.append(user("[OpenClaw heartbeat poll]", "heartbeat"), calls("a"), result("a", "ok"), says("Fine."))
    claw.set_status("failed")
    claw.wait(40)
    chores = claw.t.view(f"{before['run']}:chores")
    assert (claw.run()["state"], claw.run()["totals"]) == ("complete", before["totals"])
    assert (chores["state"], chores["totals"]["cost_usd"], claw.t.told()) == ("ended", 0.02, [])


def test_a_built_in_cron_job_is_no_promise_even_if_it_fails(home):
    claw = home("cron")
    claw.look()
    claw.put("end")
    claw.sql(STATE_DB, "UPDATE cron_jobs SET declaration_key = 'memory-core:' || name WHERE declaration_key IS NULL")
    claw.wait(10)
    assert ([run["state"] for run in claw.runs()], claw.t.told()) == (["ended"] * 3, [])


def test_a_firing_that_fails_before_any_session_is_a_failed_run(home):
    claw = home("cron", "match: {labels: {job: http500}}")
    claw.look()
    claw.put("end")
    (claw.path / AGENT_DB).unlink()
    claw.sql(STATE_DB, "UPDATE task_runs SET child_session_key = NULL, detail_json = NULL")
    claw.wait(5)
    assert (claw.run()["task"], claw.run()["state"]) == ("job", "failed")
    assert claw.look().events == []


def test_a_chat_is_not_checked_and_its_key_is_not_stored(home):
    claw = home("false-done")
    claw.look()
    claw.put("end")
    claw.sql(AGENT_DB, "UPDATE session_windows SET session_key = 'agent:main:telegram:direct:5551234'")
    batch = claw.look()
    assert (claw.run()["reasons"], claw.t.orders) == (["idle"], [])
    assert "5551234" not in repr(batch)


@pytest.mark.parametrize(("capture", "when"), [("working", "end"), ("approval", "mid"), ("background-tool", "mid")])
def test_no_prompt_command_or_output_is_kept(home, capture, when):
    claw = home(capture)
    claw.look()
    claw.put(when)
    batch = claw.look()
    assert batch.events
    assert not [word for word in ("report.md", "play:", "touch", "sleep 40", "rows: 3", "Done") if word in repr(batch)]


def test_an_approval_notifies_and_its_answer_ends_the_wait(home):
    claw = home("approval")
    claw.t.outcome = "pass"
    claw.show("mid").wait(20)
    assert claw.show("end").states()[-1] == "complete"
    assert (claw.t.told(), claw.t.orders) == (["run.waiting", "incident.resolved"], [])


def test_a_background_command_that_ends_with_no_wake_up_is_then_a_claim(home):
    claw = home("background-tool").show("mid")
    claw.sql(STATE_DB, "UPDATE task_runs SET status = 'succeeded', ended_at = ?", int(claw.t.now * 1000))
    claw.wait(24)
    assert claw.run()["state"] == "waiting"
    claw.wait(20)
    assert claw.run()["state"] == "false_success"


def test_polling_a_background_command_is_a_wait_but_looping_beside_it_is_not(home):
    claw = home("background-tool").show("mid")
    claw.set_status("running")
    for tool, state in (("process", "waiting"), ("read", "stuck")):
        for number in range(3):
            claw.append(calls(f"{tool}{number}", tool), result(f"{tool}{number}", "nothing new"))
            claw.wait(20)
        assert claw.run()["state"] == state


def test_a_looping_turn_gets_no_nudge_as_it_would_only_queue(home):
    claw = home("loop").show("mid")
    claw.wait(40)
    assert (claw.run()["state"], claw.run()["alerts"], claw.t.orders) == ("stuck", ["repeating"], [])
    assert claw.t.trail("decision", claw.run()["run"]) == ["no_route"]


def test_nothing_is_done_while_openclaw_recovers_a_run(home):
    restart = "{command: [restart], reversible: true}"
    claw = home("killed", TASK.replace('stuck: {nudge: "Try another way."}', f"stuck: {restart}"))
    claw.t.outcome, claw.gateway_up = "pass", False
    claw.show("mid")
    claw.sql(STATE_DB, "UPDATE gateway_boot_lifecycle SET started_at_ms = ?", int(claw.t.now * 1000))
    claw.gateway_up = True
    claw.wait(40)
    assert "recovering" in claw.run()["window"]["dependency"]["reason"]
    claw.show("end")
    assert [each for each in claw.states() if each != "working"] == ["unreachable", "waiting", "complete"]
    assert claw.t.orders == []


def test_a_call_that_was_cut_short_is_neither_awaited_nor_progress(home):
    claw = home("silent-tool").show("mid")
    claw.append(user("[System] Your previous turn was interrupted", "main_session_restart_recovery"))
    claw.wait(40)
    assert (claw.states(), claw.run()["reasons"]) == (["starting", "stuck"], ["no_progress"])


def test_without_the_gateways_health_silence_is_uncertain(home):
    claw = home("silent-model")
    claw.gateway_up = None
    claw.show("end").wait(40)
    assert claw.run()["reasons"] == ["reachability_unknown"]


def test_a_failed_try_in_an_older_release_is_a_wait_until_no_other_follows(home):
    claw = home("v2026.3.24-cron", "match: {labels: {job: http500}}")
    claw.look()
    claw.put("end")
    for path in claw.path.glob("cron/runs/*"):
        path.unlink()
    claw.wait(5)
    claw.t.now += 120
    claw.wait(5)
    (run,) = (each["run"] for each in claw.runs() if each["task"])
    assert claw.t.states(run) == ["waiting", "failed"]


def test_a_model_with_no_price_has_an_unknown_cost(home):
    claw = home("silent-model").show("end")
    claw.append(says("Done.", cost=0))
    claw.look()
    assert (claw.run()["totals"]["input_tokens"], claw.run()["totals"]["cost_usd"]) == (100, None)
