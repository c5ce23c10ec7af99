"""Recordings of the real Claude Code. The task's outcome is report.md, and its window is 40 seconds."""

import pytest

from tests.claude_code.playback import ALL, Playback

# What each run went through, without the states of a run that is simply under way.
STORIES = {
    "working": "complete",
    "working_protobuf": "complete",
    "old_version": "complete",
    "subagent": "complete",
    "loop": "stuck false_success",
    "false_success": "false_success",
    "permission_approved": "waiting complete",
    "permission_denied": "waiting ended waiting ended",
    "interrupt": "ended",
    "permission_headless": "false_success",
    "ask_and_idle": "waiting false_success",
    "dialog_open": "waiting complete",
    "background_shell": "waiting complete",
    "subagent_background": "waiting complete",
    "tool_timeout": "waiting false_success",
    "long_tool": "waiting complete",
    "api_429": "waiting complete",
    "api_429_interactive": "false_success",
    "api_529": "waiting failed",
    "api_401": "stuck failed",
    "api_429_long": "waiting",
    "api_429_watchdog": "waiting",
    "kill9": "unreachable false_success",
    "sigterm": "failed false_success",
    "sigstop": "unreachable false_success",
}
# The Stop hook reports the end of the turn at once, before a look at the status file finds the dialog.
STORIES_WITH_HOOKS = STORIES | {"dialog_open": "complete waiting complete"}
NUDGING = "mode: recover\nrecovery: {stuck: {nudge: Stuck}, false_success: {nudge: Not done}}"


def story(playback):
    states = playback.states()
    while states[0] in ("starting", "ended") and "starting" in states:  # a session is idle until its first prompt
        states.pop(0)
    notable = [state for state in states if state not in ("starting", "working")]
    return " ".join(state for index, state in enumerate(notable) if not index or state != notable[index - 1])


@pytest.mark.parametrize("name", STORIES)
def test_with_every_channel_the_story_is_right_and_each_call_counts_once(timeline, name):
    playback = Playback(timeline, name).play()
    assert story(playback) == STORIES_WITH_HOOKS[name]
    totals, served = playback.view()["totals"], playback.truth["served"]
    inputs = served["input_tokens"] + served["cache_read_input_tokens"] + served["cache_creation_input_tokens"]
    assert (totals["tool_calls"], totals["model_calls"]) == (served["tool_calls"], served["model_calls"])
    assert (totals["input_tokens"] or 0, totals["output_tokens"] or 0) == (inputs, served["output_tokens"])
    assert (totals["cost_usd"] or 0) == pytest.approx(served["cost_usd"])
    assert not +playback.t.engine.skipped


@pytest.mark.parametrize("name", STORIES)
def test_with_no_set_up_the_story_is_the_same(timeline, name):
    playback = Playback(timeline, name, ["home"]).play()
    assert story(playback) == STORIES[name]
    totals, served = playback.view()["totals"], playback.truth["served"]
    in_transcript = served["model_calls"] - served["by_lane"].get("auxiliary", 0)
    assert (totals["tool_calls"], totals["model_calls"]) == (served["tool_calls"], in_transcript)
    if name not in ("kill9", "old_version"):  # no total is written by a killed process, or by that version
        assert (totals["cost_usd"] or 0) == pytest.approx(served["cost_usd"])


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, story in STORIES.items()
        if set(story.split()) <= {"waiting", "ended", "complete"} and name != "dialog_open"
    ],
)
def test_a_healthy_or_waiting_agent_is_not_nudged_and_nobody_is_paged(timeline, name):
    t = Playback(timeline, name, keys=NUDGING).play().t
    assert (t.nudges, t.orders, t.told()) == ([], [], [])


@pytest.mark.parametrize(
    ("name", "hook", "kind"),
    [
        ("permission_approved", "Notification", "approval"),
        ("ask_and_idle", "Notification", "input"),
        ("subagent_background", "SubagentStop", "background"),
        ("api_429_long", "never", "rate_limit"),
    ],
)
def test_a_wait_has_its_kind_and_no_outcome_is_checked_meanwhile(timeline, name, hook, kind):
    playback = Playback(timeline, name)
    playback.play(lambda row: row.get("hook", {}).get("hook_event_name") == hook)
    assert (playback.view()["window"]["dependency"]["kind"], playback.t.probed) == (kind, [])


def test_a_dialog_of_claude_codes_own_is_a_wait_for_input(timeline):
    playback = Playback(timeline, "dialog_open")
    playback.play(lambda row: "dialog open" in str(row), then="0s").play(lambda row: row["t"] > playback.t.now + 30)
    assert playback.view()["summary"] == "Waiting for an answer from ops (dialog open)."


def test_an_unanswered_prompt_notifies_once_after_notify_after_and_is_never_nudged(timeline):
    playback = Playback(timeline, "permission_approved", keys=f"{NUDGING}\nwait_due: 5m")
    t = playback.play(lambda row: row.get("hook", {}).get("hook_event_name") == "Notification", then="50s").t
    assert t.told() == []
    t.wait("10m")
    assert (t.told(), t.nudges, t.orders) == (["run.waiting", "incident.escalated"], [], [])


@pytest.mark.parametrize("name", ["ask_and_idle", "api_429_interactive"])
def test_a_chat_turn_is_no_claim_unless_the_run_names_its_task(timeline, name):
    playback = Playback(timeline, name, task=None, keys=NUDGING).play()
    assert (playback.view()["task"], playback.t.verdict(playback.session)) == ("job", ("ended", "idle"))
    assert (playback.t.probed, playback.t.nudges, playback.t.told()) == ([], [], [])


@pytest.mark.parametrize(("name", "channels"), [("resume", ALL), ("resume", ["home"]), ("clear_compact", ALL)])
def test_a_fork_or_a_clear_is_a_new_run_and_no_call_counts_twice(timeline, name, channels):
    playback = Playback(timeline, name, channels).play()
    totals = [run.cost.totals for run in playback.t.open_runs.values()]
    served = playback.truth["served"]
    assert len(totals) == 2
    assert sum(each.model_calls for each in totals) == served["model_calls"]
    assert sum(each.tool_calls for each in totals) == served["tool_calls"]
    assert sum(each.cost_usd or 0 for each in totals) <= served["cost_usd"] + 1e-9


def test_a_second_process_leaving_does_not_end_a_live_session(timeline):
    playback = Playback(timeline, "resume_live")
    playback.play(lambda row: row.get("hook", {}).get("prompt") == "Go on.", then="0s")
    assert not playback.t.open_runs[playback.session].gone


def test_hooks_installed_in_mid_session_join_the_run(timeline):
    playback = Playback(timeline, "hook_installed_late").play()
    assert (playback.view()["state"], playback.view()["totals"]["model_calls"]) == ("complete", 4)


def test_nothing_that_was_said_or_run_is_stored(timeline):
    t = Playback(timeline, "working").play().t
    stored = b"".join(path.read_bytes() for path in t.folder.glob("watchd.db*"))
    assert b"Bash" in stored
    assert not any(private in stored for private in (b"Write report.md", b"git add", b"draft", b"1 failed"))
