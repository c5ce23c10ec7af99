"""Recordings that every channel must tell alike: hooks alone, the source alone, both, and `watchd scan`."""

import json
from collections import Counter

import pytest

from tests.claude_code.playback import Playback, load, write_transcripts
from tests.claude_code.test_captures import NUDGING, story
from tests.hooks import claude_events

CHANNELS = {"hooks": ["hooks"], "source": ["home"], "both": ["hooks", "home"]}
# The story, and the tool calls and model calls of the transcripts.
RECORDINGS = {
    "wakeup": ("waiting complete", 2, 4),
    "wakeup_headless": ("waiting complete", 2, 4),
    "cron": ("waiting complete", 3, 5),
    "cron_headless": ("false_success", 1, 2),
    "workflow": ("waiting complete", 4, 8),
    "monitor": ("waiting complete", 2, 5),
    "structured_output": ("complete", 3, 3),
    "plan_approved": ("waiting complete", 3, 4),
    "github_action": ("false_success", 0, 1),
}
every_channel = pytest.mark.parametrize("channels", CHANNELS.values(), ids=CHANNELS)


def scanned(cli, tmp_path, name):
    write_transcripts(name, tmp_path / "projects/p")
    result = cli("scan", "--json", tmp_path / "projects")
    assert (result.exit_code, result.stderr) == (0, "")
    (run,) = map(json.loads, result.stdout.splitlines())
    return run


@every_channel
@pytest.mark.parametrize("name", RECORDINGS)
def test_the_daemon_tells_the_story_and_counts_each_call_once(timeline, name, channels):
    playback, (expected, steps, calls) = Playback(timeline, name, channels, keys=NUDGING).play(), RECORDINGS[name]
    t, totals = playback.t, playback.view()["totals"]
    told = story(playback).removeprefix("ended ")  # a session is idle until its first prompt
    assert (told.removeprefix("waiting ") if name == "cron_headless" else told) == expected  # it waits for an instant
    assert (totals["tool_calls"], totals["model_calls"]) == (steps, calls if "home" in channels else 0)
    assert t.open_runs[playback.session].turn.number <= 1
    assert not +t.engine.skipped
    if expected.endswith("complete"):
        assert (t.nudges, t.orders, t.told()) == ([], [], [])


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_scan_agrees(cli, tmp_path, name):
    run, (expected, steps, calls) = scanned(cli, tmp_path, name), RECORDINGS[name]
    states = {entry["state"] for entry in run["history"]}
    assert (run["state"], run["totals"]["tool_calls"], run["totals"]["model_calls"]) == ("ended", steps, calls)
    assert ("waiting" in states or "waiting" not in expected) and not states & {"stuck", "uncertain"}


@every_channel
def test_a_wakeup_is_due_at_its_own_time(timeline, channels):
    playback = Playback(timeline, "wakeup", channels, keys="wait_due: 10s")
    playback.play(lambda row: row["t"] > playback.t.now + 30, then="1m")
    assert playback.view()["summary"] == "Waiting for background work (a wake-up that it scheduled)."


@every_channel
def test_esc_ends_the_turn(timeline, channels):
    playback = Playback(timeline, "interrupt_hook", channels, keys=NUDGING).play(then="2m")
    assert (story(playback), playback.t.nudges, playback.t.told()) == ("ended", [], [])


@every_channel
def test_everyday_use_leaves_no_unknown_records(timeline, channels):
    playback = Playback(timeline, "everyday", channels).play()
    assert (playback.view()["totals"]["tool_calls"], +playback.t.engine.skipped) == (4, {})


@pytest.mark.parametrize(("channels", "path"), [(["hooks"], None), (["hooks", "home"], "reply")])
def test_after_a_structured_answer_a_nudge_needs_the_inbox(timeline, channels, path):
    playback = Playback(timeline, "structured_output", channels)
    t = playback.play(
        lambda row: row.get("hook", {}).get("hook_event_name") == "SessionEnd" or row.get("content", 1) is None,
        then="0s",
    ).t
    assert t.engine.world.message_path(t.open_runs[playback.session], "nudge") == path


def test_a_subagent_has_the_same_name_in_hooks_and_in_its_transcript(timeline):
    t = timeline("")
    write_transcripts("workflow", t.folder / "p")
    read = t.adapters["claude_code"].scan(next(t.folder.glob("p/*.jsonl")), Counter())
    sent = [event for row in load("workflow")[1] if "hook" in row for event in claude_events(t, row["hook"])]
    agents = [{event.call: event.agent for event in events if event.kind == "tool"} for events in (read, sent)]
    assert agents[0] == agents[1]
    assert len(set(agents[0].values())) == 3


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("stop_blocked", "complete"),
        ("structured_output_enforced", "complete"),
        ("stop_blocked_forever", "false_success"),
    ],
)
def test_a_reply_after_which_the_agent_is_sent_back_is_no_claim_in_a_transcript(timeline, cli, tmp_path, name, state):
    playback = Playback(timeline, name, ["home"]).play()
    assert story(playback).removeprefix("waiting ") == state
    assert playback.t.open_runs[playback.session].turn.stops == 1
    states = [entry["state"] for entry in scanned(cli, tmp_path, name)["history"]]
    assert states.index("ended") == len(states) - 1


def test_while_a_slow_stop_hook_runs_the_source_shows_a_wait(timeline):
    playback = Playback(timeline, "stop_blocked", ["home"])
    playback.play(lambda row: "Stop hook feedback" in str(row), then="3m")
    assert (playback.view()["summary"], playback.t.probed) == ("Waiting for background work (another Stop hook).", [])


@pytest.mark.parametrize(
    ("name", "rule", "path"),
    [
        ("bypassed", None, None),
        ("bypassed", "accept", "push"),
        ("wakeup", None, "push"),
        ("wakeup", "hold", None),
        ("wakeup", "refuse", None),
    ],
)
@pytest.mark.parametrize("channels", [["home"], ["hooks", "home"]], ids=["source", "both"])
def test_the_inbox_is_used_only_if_the_session_would_take_the_message(timeline, name, rule, path, channels):
    playback = Playback(timeline, name, channels)
    (playback.home / "settings.json").write_text(json.dumps({"crossSessionInbound": rule} if rule else {}))
    t = playback.play(lambda row: "permission prompt" in str(row)).t
    assert t.engine.world.message_path(t.open_runs[playback.session], "nudge") == path
