"""Session files that are damaged, cut, half-written or of another shape, written by a model from the recordings."""

import json
import os

import pytest
from structlog.testing import capture_logs

from tests.sessions.playback import FILES, Playback, is_hook, load, write_files, write_line
from watchd.units import timestamp

RUNTIMES = ["codex", "gemini"]


def scan(cli):
    result = cli("scan", "--json", "recorded")
    return result, [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-40],
        lambda content: content.replace(b"\n", b"\n\0\0\xff{\n", 3),
        lambda content: content.replace(b"\n", b'\n[1]\n{"id": 5, "type": "event_msg", "timestamp": 7}\n', 1),
        lambda content: content[:30],
        lambda content: content[30:],
        lambda content: b"",
    ],
)
def test_a_damaged_file_is_named_and_loses_no_other_run(cli, tmp_path, runtime, damage):
    [path] = write_files(f"{runtime}/success", tmp_path / "recorded")
    write_files(f"{runtime}/nudge", tmp_path / "recorded")
    path.write_bytes(damage(path.read_bytes()))
    result, runs = scan(cli)
    assert path.name in result.stderr and "cut off or damaged" in result.stderr
    assert ("ended", 3060, 1) in [
        (it["state"], it["totals"]["input_tokens"], it["totals"]["tool_calls"]) for it in runs
    ]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_renamed_and_saved_on_windows_reads_the_same(cli, tmp_path, runtime, encoding):
    [path] = write_files(f"{runtime}/success", tmp_path / "elsewhere")
    (tmp_path / "recorded").mkdir()
    (tmp_path / "recorded/copy.jsonl").write_text(path.read_text(), encoding, newline="\r\n")
    result, [run] = scan(cli)
    assert (result.stderr, run["runtime"], run["state"], run["totals"]["input_tokens"]) == ("", runtime, "ended", 3060)


@pytest.mark.parametrize("name", ["codex/success", "codex/resume", "codex/interactive_no_daemon"])
def test_a_codex_file_with_only_token_count_lines_has_the_same_tokens(cli, tmp_path, name):
    rows = [row for row in load(name)[1] if "file" in row]
    records = [row["line"]["payload"]["usage"] for row in rows if row["line"]["type"] == "token_usage_record"]
    for row in (row for row in rows if row["line"]["type"] != "token_usage_record"):
        for _ in range(2 if row["line"]["payload"].get("type") == "token_count" else 1):
            write_line(tmp_path / "recorded", row)
    assert scan(cli)[1][0]["totals"]["input_tokens"] == sum(usage["input_tokens"] for usage in records)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_half_written_line_waits_and_a_bad_one_is_logged_by_its_kind(timeline, tmp_path, runtime):
    played = Playback(timeline, tmp_path, f"{runtime}/success", FILES)
    played.play(lambda row: "report.md" in json.dumps(row.get("hook", {}).get("tool_input")), then="0s")
    row = next(row for row in played.rows if "file" in row)
    played.rows.remove(row)
    line, path = json.dumps(row["line"]), played.home / row["file"]
    with capture_logs() as logs, path.open("a", buffering=1) as file:
        for text in (
            line[:25],
            f"{line[25:]}\n",
            "{oops\n",
            '{"type": "brand_new"}\n' if runtime == "codex" else '{"$new": 1}\n',
        ):
            print(text, end="", file=file, flush=True)
            played.look()
    kinds = [kind for entry in logs if entry["event"] == "records_skipped" for kind in entry["kinds"]]
    assert kinds == ["cut off or damaged", f"unknown kind {'brand_new' if runtime == 'codex' else '$new'}"]
    view = played.play().view()
    assert (view["state"], view["totals"]["input_tokens"], view["totals"]["tool_calls"]) == ("complete", 3060, 2)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_file_that_is_written_anew_counts_nothing_twice(timeline, tmp_path, runtime):
    played = Playback(timeline, tmp_path, f"{runtime}/success").play()
    [path] = played.home.rglob("*.jsonl")
    path.write_text("\n" + path.read_text())
    view = played.play().view()
    assert (view["state"], view["totals"]["input_tokens"], len(view["results"])) == ("complete", 3060, 1)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_while_the_source_cannot_be_read_the_hooks_report_the_steps(timeline, tmp_path, runtime):
    played = Playback(timeline, tmp_path, f"{runtime}/success")
    played.rows = [row for row in played.rows if "hook" in row]
    played.home.rmdir()
    played.t.wait("61s")
    played.look()
    view = played.play().view()
    assert (view["totals"]["tool_calls"], played.t.told()) == (2, ["source.unreadable"])


def test_a_gemini_reply_whose_tool_call_is_still_to_be_written_is_no_claim(timeline, tmp_path):
    played = Playback(timeline, tmp_path, "gemini/success", FILES)
    played.t.outcome = "fail"
    for row in played.rows:
        if row.get("line", {}).get("type") == "gemini":
            row["line"]["content"] = "I will look at the notes."
    played.play(lambda row: "toolCalls" in row.get("line", {}), then="2s")
    played.play(is_hook("BeforeTool"), then="60s")
    assert played.t.told() == [] and not played.view()["window"]["claimed"]


def test_an_older_gemini_that_falls_silent_after_a_reply_may_be_in_a_tool(timeline, tmp_path):
    played = Playback(timeline, tmp_path, "gemini/0.42.0", FILES)
    played.t.outcome = "fail"
    assert played.play().view()["reasons"][0] == "done_or_paused"


def test_a_gemini_session_that_began_long_before_watchd_could_look_is_taken_for_a_chat(timeline, tmp_path):
    played = Playback(timeline, tmp_path, "gemini/success", FILES)
    played.t.outcome = "fail"
    write_files("gemini/success", played.home)
    played.rows = []
    played.t.restart(down="10m")
    assert (played.play().view()["state"], played.t.told()) == ("ended", [])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_old_sessions_are_left_alone_and_a_deleted_ones_cursor_goes(timeline, tmp_path, runtime):
    played = Playback(timeline, tmp_path, f"{runtime}/success", wrapping="whole:r1")
    [old] = write_files(f"{runtime}/nudge", played.home)
    os.utime(old, (1, 1))
    played.play()
    assert list(played.t.open_runs) == ["r1"]
    for path in played.home.rglob("*.jsonl"):
        path.unlink()
    played.play(then="61s")
    assert list(played.t.do(lambda engine: engine.store.key_values.read(f"cursors.{runtime}"))) == ["since"]


def test_polling_a_command_that_is_still_running_is_no_loop(cli, tmp_path):
    rows = load("codex/0.145.0")[1]
    rows = rows[: next(i for i, row in enumerate(rows) if row["line"]["payload"].get("type") == "function_call")]
    running = "Chunk ID: 1\nWall time: 5 seconds\nProcess running with session ID 7\nOutput:\n"
    for number, name in enumerate(["exec_command", *["write_stdin"] * 12]):
        call = {"type": "function_call", "call_id": f"c{number}", "name": name, "arguments": "{}"}
        for payload in (call, {"type": "function_call_output", "call_id": f"c{number}", "output": running}):
            line = {"timestamp": rows[-1]["line"]["timestamp"], "type": "response_item", "payload": payload}
            rows.append(rows[-1] | {"line": line})
    for row in rows:
        write_line(tmp_path / "recorded", row)
    [run] = scan(cli)[1]
    assert (run["alerts"], run["totals"]["tool_calls"]) == ([], 0)


def test_a_codex_turn_that_ends_before_its_subagent_waits_for_it(timeline, tmp_path):
    played = Playback(timeline, tmp_path, "codex/subagent", FILES)
    done = next(row for row in played.rows if row["line"]["payload"].get("item", {}).get("kind") == "completed")
    played.rows.remove(done)
    assert played.play().view()["state"] == "waiting"
    done["line"]["timestamp"] = timestamp(played.t.now)
    played.rows.append(done | {"t": played.t.now})
    assert played.play().view()["state"] == "complete"


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_subagents_file_may_be_named_beside_its_sessions(cli, tmp_path, runtime):
    session, subagent = write_files(f"{runtime}/subagent", tmp_path)
    result = cli("scan", "--json", subagent, session)
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 1)
    assert cli("scan", subagent).exit_code == 2


def test_a_headless_codex_whose_prompt_was_swallowed_has_failed(cli, tmp_path):
    for row in load("codex/success")[1]:
        if (
            "file" in row
            and row["line"]["payload"].get("type", "task_").startswith("task_")
            and "usage" not in row["line"]["payload"]
        ):
            write_line(tmp_path / "recorded", row)
    assert [run["window"]["end_reason"] for run in scan(cli)[1]] == ["its prompt never reached the model"]


def test_a_restart_does_not_forget_that_a_codex_subagent_is_at_work(timeline, tmp_path):
    played = Playback(timeline, tmp_path, "codex/subagent")
    played.play(lambda row: row["line"]["payload"].get("item", {}).get("kind") == "completed", then="2s")
    played.t.restart()
    played.look()
    played.hook({"hook": {"session_id": played.session, "hook_event_name": "Stop"}, "pid": 1, "arguments": ["exec"]})
    assert played.view()["state"] == "waiting"


def test_esc_in_a_window_that_has_reopened_a_headless_codex_session_is_no_failure(timeline, tmp_path):
    played = Playback(timeline, tmp_path, "codex/sigint")
    for row in played.rows:
        row["arguments"] = ["resume", "--no-daemon"]
    assert (played.play().view()["state"], played.t.told()) == ("ended", [])


@pytest.mark.parametrize(("runtime", "name"), [("codex", "0.60.1"), ("gemini", "nudge")])
def test_a_followed_file_with_no_session_and_a_dead_link_lose_no_other_run(timeline, tmp_path, runtime, name):
    played = Playback(timeline, tmp_path, f"{runtime}/success", FILES)
    for path in write_files(f"{runtime}/{name}", played.home):
        lines = path.read_text().splitlines(keepends=True)[1:]
        path.unlink()
        path.with_name(f"{path.name[:24]}.jsonl").write_text("".join(['{"sessionId": ""}\n', *lines]))
        os.utime(path.with_name(f"{path.name[:24]}.jsonl"), (played.t.now, played.t.now))
    (link := path.with_name(f"{path.name[:8]}link.jsonl")).symlink_to(link)
    assert (played.play(then="20s").view()["state"], played.t.told()) == ("complete", [])
