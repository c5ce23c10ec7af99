"""Recordings of the real programs, through each channel and through `watchd scan`."""

import json

import pytest

from tests.sessions.playback import BOTH, FILES, HOOKS, Playback, is_hook, load, names, write_files
from tests.tasks import RECOVER, RETRY, recovery

# The model calls whose tokens are in no file: titles, Gemini's router, calls that its loop detection cut short,
# and what older releases did not write.
MISSING = {
    "codex/interactive": (2120, 100),
    "codex/interactive_no_daemon": (1020, 50),
    "codex/question": (1000, 50),
    "codex/0.20.0": (3000, 150),
    "gemini/auto_model": (1010, 50),
    "gemini/loop": (2110, 100),
    "gemini/question_and_error": (2000, 100),
    "gemini/0.10.0": (2000, 100),
    "gemini/0.30.0": (2000, 100),
    "gemini/0.30.0-resumed-by-0.72": (2000, 100),
}
NUDGE = RECOVER + recovery(false_success="{nudge: Go on.}")


@pytest.fixture
def playback(timeline, tmp_path):
    return lambda name, *arguments, **options: Playback(timeline, tmp_path, name, *arguments, **options)


@pytest.fixture
def scan(cli, tmp_path):
    def read(name):
        write_files(name, tmp_path / "recorded")
        result = cli("scan", "--json", "recorded")
        assert (result.exit_code, result.stderr) == (0, "")
        return [json.loads(line) for line in result.stdout.splitlines()]

    return read


def tokens_in_files(name):
    truth, missing = load(name)[0], MISSING.get(name, (0, 0))
    return truth["input_tokens"] - missing[0], truth["output_tokens"] - missing[1]


def tokens_of(runs):
    return tuple(sum(run["totals"][key] or 0 for run in runs) for key in ("input_tokens", "output_tokens"))


@pytest.mark.parametrize("name", names())
def test_a_scan_counts_the_tokens_that_were_served(scan, name):
    assert tokens_of(scan(name)) == tokens_in_files(name)


@pytest.mark.parametrize(
    ("name", "verdicts", "steps"),
    [
        ("codex/0.20.0", ["idle", "recording_stops"], 2),
        ("codex/0.40.0", ["idle", "recording_stops"], 3),
        ("codex/0.60.1", ["no_outcome", "recording_stops"], 3),
        ("codex/0.90.0", ["no_outcome", "recording_stops", "idle"], 4),  # the last of these three is a fork
        ("codex/0.120.0", ["no_outcome", "ended_in_error", "idle"], 4),
        ("codex/0.145.0", ["no_outcome", "ended_in_error", "idle"], 4),
        ("codex/subagent", ["no_outcome"], 3),
        ("codex/items", ["no_outcome"], 5),
        ("gemini/0.10.0", ["no_outcome"], 3),
        ("gemini/0.30.0-resumed-by-0.72", ["no_outcome"], 3),
        ("gemini/subagent", ["no_outcome"], 5),
    ],
)
def test_older_files_forks_and_subagents_give_each_session_one_run(scan, name, verdicts, steps):
    runs = sorted(scan(name), key=lambda run: run["started_at"])
    assert [run["reasons"][0] for run in runs] == verdicts
    assert sum(run["totals"]["tool_calls"] for run in runs) == steps


@pytest.mark.parametrize(
    ("name", "state"),
    [("codex/question", "waiting"), ("gemini/question_and_error", "waiting"), ("gemini/question_and_error", "failed")],
)
def test_a_scan_shows_questions_and_errors_along_the_way(scan, name, state):
    assert state in [entry["state"] for run in scan(name) for entry in run["history"]]


@pytest.mark.parametrize(
    ("name", "steps", "turns"),
    [
        ("codex/success", 2, 1),
        ("codex/success_direct", 3, 1),
        ("codex/long_tool", 1, 1),
        ("codex/nudge", 1, 1),
        ("codex/resume", 3, 1),
        ("codex/resume_live", 1, 1),
        ("codex/permission_headless", 1, 1),
        ("gemini/success", 2, 1),
        ("gemini/nudge", 1, 1),
        ("gemini/resume", 2, 1),
        ("gemini/permission_headless", 1, 1),
    ],
)
@pytest.mark.parametrize("channels", [BOTH, FILES])
def test_a_run_that_finishes_is_complete_and_nothing_counts_twice(playback, name, steps, turns, channels):
    played = playback(name, channels, NUDGE).play()
    view = played.view()
    assert (view["state"], played.t.told(), played.t.nudges) == ("complete", [], [])
    assert (tokens_of([view]), view["totals"]["tool_calls"]) == (tokens_in_files(name), steps)
    assert len(view["results"]) == turns and not +played.t.engine.skipped


@pytest.mark.parametrize("name", ["codex/success", "gemini/success"])
def test_hooks_alone_report_the_steps(playback, name):
    view = playback(name, HOOKS).play().view()
    assert (view["state"], view["totals"]["tool_calls"]) == ("complete", 2)


@pytest.mark.parametrize("name", ["codex/nudge", "gemini/nudge"])
def test_a_false_done_gets_one_nudge_which_is_no_new_turn(playback, name):
    played = playback(name, keys=NUDGE)
    played.t.outcome = "fail"
    played.play()
    assert (played.t.nudges, played.t.trail("action", played.session)) == (["Go on."], ["started", "seen"])
    assert played.t.told() == ["run.false_success", "incident.escalated"]


@pytest.mark.parametrize(
    ("name", "channels", "why"),
    [
        ("codex/api_500", BOTH, "API error: internal_server_error"),
        ("codex/api_500", FILES, "API error: internal_server_error"),
        ("codex/api_500", HOOKS, "it exited before it finished"),
        ("codex/api_429", BOTH, "API error: response_too_many_failed_attempts"),
        ("codex/sigterm", BOTH, "it exited before it finished"),
        ("codex/sigterm", FILES, "interrupted"),
        *(
            (f"gemini/{name}", BOTH, "it exited before it finished")
            for name in ("api_400", "api_429", "loop", "sigint")
        ),
    ],
)
def test_a_run_that_breaks_off_is_failed_and_never_a_claim(playback, name, channels, why):
    played = playback(name, channels, NUDGE)
    played.t.outcome = "fail"
    view = played.play().view()
    assert (view["state"], view["window"]["end_reason"], played.t.nudges) == ("failed", why, [])
    assert "false_success" not in played.states()


def test_a_usage_limit_is_waiting_and_is_not_retried_although_the_exit_is_heard_first(playback):
    played = playback("codex/usage_limit", keys=RECOVER + recovery(failed=RETRY))
    played.t.outcome = "fail"
    assert (played.play().view()["state"], played.t.verbs()) == ("waiting", [])


def test_a_usage_limit_under_watchd_run_is_not_retried_although_the_command_has_failed_first(playback):
    played = playback("codex/usage_limit", keys=RECOVER + recovery(failed=RETRY), wrapping="whole:r1")
    played.t.outcome = "fail"
    played.t.send("start")
    played.play(then="0s").t.send("end", status="error")
    assert (played.play().view()["state"], played.t.verbs()) == ("waiting", [])


@pytest.mark.parametrize("channels", [BOTH, HOOKS, FILES])
@pytest.mark.parametrize("name", ["codex/loop", "gemini/loop"])
def test_a_failing_call_that_repeats_is_a_loop_whatever_its_process_id(playback, name, channels):
    assert "alert.repeating" in playback(name, channels).play().t.told()


@pytest.mark.parametrize(
    ("name", "prompt"), [("codex/interactive", "PermissionRequest"), ("gemini/interactive", "Notification")]
)
def test_a_chat_waits_at_each_prompt_and_ends_at_a_refusal_or_an_esc(playback, name, prompt):
    played = playback(name, keys=NUDGE)
    played.t.outcome = "fail"
    for _ in range(2):
        played.play(is_hook(prompt), then="0s").hook(played.rows.pop(0))
        assert played.view()["state"] == "waiting"
    for _ in range(2):  # the refusal, and then an Esc whose command ends later
        played.play(lambda row: "prompt" in row.get("hook", {}), then="2s")
        assert played.view()["state"] == "ended"
        played.hook(played.rows.pop(0))
    view = played.play().view()
    assert (view["state"], len(view["results"]), played.t.told(), played.t.nudges) == ("ended", 4, [], [])


@pytest.mark.parametrize("name", ["codex/success", "gemini/success"])
def test_a_session_under_watchd_run_has_no_run_of_its_own_also_after_a_restart(playback, name):
    played = playback(name, wrapping="whole:r1")
    played.t.send("start")
    played.play(lambda row: "tool_response" in row.get("hook", {}), then="1s")
    played.t.restart()
    played.channels = FILES
    view = played.play().view()
    assert (list(played.t.open_runs), tokens_of([view])) == (["r1"], tokens_in_files(name))
