import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live import WATCHD
from tests.timeline import START

LOGIN = {"kind": "tool", "name": "login", "args": "admin", "result": "denied"}


def events(run, *timed):
    return [{"run": run, "at": START + seconds} | event for seconds, event in timed]


def looping():
    steps = [(minute * 60, event) for minute in range(21) for event in ({"kind": "usage", "cost_usd": 0.1}, LOGIN)]
    return events("looper", *steps, (1200, {"kind": "tool", "name": "read", "args": "manual"}))


def waiting():
    return events("waiter", (0, {"kind": "wait"}), (2700, {"kind": "resume"}), (2710, {"kind": "claim"}))


@pytest.fixture
def record(tmp_path):
    def write(lines, encoding="utf-8", newline="\n"):
        (path := tmp_path / "runs.ndjson").write_text("\n".join(map(json.dumps, lines)), encoding, newline=newline)
        return path

    return write


def test_a_loop_that_comes_and_goes_between_two_timestamps_is_seen(cli, record):
    steps = [LOGIN] * 8 + [LOGIN | {"args": n} for n in range(10)]
    run = json.loads(cli("scan", "--json", record({"run": "r1"} | step for step in steps)).stdout)
    assert [entry["alerts"] for entry in run["history"]] == [["repeating"], []]


def test_events_with_no_time_are_counted(cli, record):
    result = cli("scan", record([*waiting(), {"run": "r1", "kind": "start", "timestamp": START}]))
    assert (result.exit_code, result.stderr) == (0, "Skipped the timing of events with no `at`: 1\n")


def test_a_file_with_a_bom_and_crlf_gives_the_same_result(cli, record):
    clean = cli("scan", "--json", record(looping())).stdout
    assert cli("scan", "--json", record(looping(), "utf-8-sig", "\r\n")).stdout == clean != ""


def test_no_probe_runs_and_a_claim_is_never_called_complete(cli, record, tmp_path):
    (tmp_path / "c.yaml").write_text("{version: 1, defaults: {outcome: [{command: [touch, ran]}]}}")
    run = json.loads(cli("scan", "--json", "-c", "c.yaml", record(waiting())).stdout)
    assert (run["state"], (tmp_path / "ran").exists()) == ("uncertain", False)


def test_a_bad_line_is_named_and_the_rest_is_still_shown(cli, record):
    result = cli("scan", "--all", record([*waiting(), {"run": "r9", "kind": "dance"}]))
    assert (result.exit_code, "waiter" in result.stdout, "line 4: kind" in result.stderr) == (2, True, True)


def test_a_terminal_gets_a_progress_bar_and_the_output_stays_clean(record):
    screen, terminal = pty.openpty()
    command, env = [*WATCHD, "scan", "--json", record(waiting()).parent], {"TERM": "xterm", "LANG": "C.UTF-8"}
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=env).stdout
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert (b"Scanning" in shown.read(4096), json.loads(output)["run"]) == (True, "waiter")


def test_the_benchmark_counts_what_scan_flags_and_fails_a_missed_target(record):
    step = {"t": None, "tool": "bash", "args": "a", "result": "b", "ok": True, "in_tokens": None}
    runs = [{"id": str(n), "resolved": False, "exit": "exit_cost", "steps": [step] * n} for n in (1, 2, 3, 9)]
    script = Path(__file__).parents[2] / "benchmarks/loops.py"
    result = subprocess.run([sys.executable, script, record(runs)], capture_output=True, text=True)
    assert (result.returncode, "limit-hit: 4 runs, repeating 1 (25.0%)" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"type": "session", "version": 3, "id": "s1", "timestamp": "2027-01-15T08:00:00Z", "cwd": "/work"}',
        '{"type": "session", "version": 99, "id": "s1", "timestamp": "2027-01-15T08:00:00Z", "cwd": "/work"}',
    ],
)
@pytest.mark.parametrize("path", ["empty", "empty/s1.jsonl"])
def test_a_path_that_yields_no_run_is_named_whatever_the_others_hold(cli, record, tmp_path, content, path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty/s1.jsonl").write_text(content)
    result = cli("scan", "--json", record(waiting()), path)
    assert (result.exit_code, json.loads(result.stdout)["run"]) == (2, "waiter")
    assert f"{path}: no recorded runs found" in result.stderr
