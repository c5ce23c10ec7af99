"""Each way in which a scan saves work gives what the long way gives."""

import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
from array import array
from dataclasses import asdict

import psutil
import pytest
from watchd.adapters.claude_code import ordinary
from watchd.adapters.claude_code.transcript import ClaudeMemory, ClaudeTranscript

from watchd.adapter import jsonlines
from watchd.offline import read_ahead
from watchd.offline.first_results import FirstResults
from watchd.offline.replay import Replay
from watchd.offline.scanner import Scanner
from watchd.offline.seen import Seen
from watchd.privacy.redactor import Redactor
from watchd.units import timestamp

ODD = [None, 0, -1, 1.5, 10**30, float("nan"), "", "x", "\ud800", True, [], [1], {}, {"type": "text"}]
TOOLS = ["Bash", "send_mail"] * 10 + ["AskUserQuestion", "Monitor", "StructuredOutput"]
DETAILS = [{"stdout": "x"}] * 20 + ["text", {"backgroundTaskId": "b"}, {"status": "async_launched", "taskId": "t"}]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a scan has one process")


def rows_of(session, rng):
    """Few calls and few results, so that many sessions loop."""
    calls, results, failing, now = rng.choice([1, 2, 5, 200]), rng.choice([1, 3]), rng.choice([0, 0.5]), 1.7e9
    for step in range(rng.choice([10, 60, 150])):
        name, which = f"{session}-{step}", rng.randrange(calls)
        text = rng.choice([f"{rng.randrange(results)} left, took {step}ms", f"sent, id: m{step}"][: 1 + which % 2])
        usage = {"input_tokens": rng.choice([9, 200_000]), "output_tokens": 5, "cache_read_input_tokens": 3}
        reason, grown = rng.choice([None, "tool_use"]), usage | {"output_tokens": 5 + step % 2}
        reply = {"id": name, "model": "claude-sonnet-4-5", "usage": usage, "stop_reason": reason}
        call = {"type": "tool_use", "id": name, "name": TOOLS[which % len(TOOLS)], "input": {"n": which}}
        result = {"type": "tool_result", "tool_use_id": name, "content": text, "is_error": rng.random() < failing}
        rows = [
            {"type": "assistant", "message": reply | {"content": [{"type": "text", "text": "Next."}]}},
            {"type": "assistant", "message": reply | {"content": [call], "usage": grown}},
            {"type": "user", "message": {"content": [result]}, "toolUseResult": rng.choice(DETAILS)},
        ]
        if rng.random() < 0.2:
            rows = [row | {"isSidechain": True, "agentId": "helper"} for row in rows]
        if step % 100 == 0:
            rows.insert(0, {"type": "user", "message": {"content": "Go on."}})
        for number, row in enumerate(rows):
            now += 1000 if rng.random() < 0.01 else rng.choice([0, 3, 20])
            yield row | {"sessionId": session, "uuid": f"{name}-{number}", "timestamp": timestamp(now), "cwd": "/srv/a"}


@pytest.fixture
def history(tmp_path):
    """Sessions that are whole, cut in two, saved twice, forked and damaged, and events for one of them."""
    (folder := tmp_path / "history").mkdir()
    rng, files = random.Random(1), []
    for number in range(10):
        rows = list(rows_of(f"s{number}", rng))
        first, fork = rows[: len(rows) // 2], [row | {"sessionId": f"fork{number}"} for row in rows]
        files += [[rows], [first, rows[len(first) :]], [first, rows], [first, fork], [[*rows, "damaged"]]][number % 5]
    files.insert(3, [{"run": "s5", "kind": "tool", "name": "Bash", "args": {"n": 0}, "result": "x", "at": 1.7e9}])
    for number, rows in enumerate(files):
        (path := folder / f"{number}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        os.utime(path, (number, number))
    return folder


def outputs(cli, path):
    results = [cli("scan", option, path) for option in ("--json", "--all")]
    return [(each.exit_code, each.stdout, each.stderr) for each in results]


def test_skipped_judgements_unhashed_results_and_packed_runs_change_nothing(cli, history, monkeypatch):
    short = outputs(cli, history)
    monkeypatch.setattr("watchd.offline.replay.verdict_holds", lambda *_: False)
    monkeypatch.setattr("watchd.runs.fold._only_carries_on", lambda *_: False)
    monkeypatch.setattr("watchd.runs.timers._is_plainly_at_work", lambda *_: False)
    monkeypatch.setattr(Redactor, "step_result", Redactor.result)
    monkeypatch.setattr(FirstResults, "take", lambda *_: None)
    monkeypatch.setattr(Replay, "pack", lambda *_: None)
    assert short == outputs(cli, history)
    assert "repeating" in short[0][1]


@on_linux
def test_several_processes_give_what_one_gives(cli, history, monkeypatch):
    (history / "cut.jsonl.gz").write_bytes(b"\x1f\x8b\x08")
    alone, merge, merged = outputs(cli, history), Replay.merge, []
    monkeypatch.setattr(read_ahead, "processes_for", lambda _: 3)
    monkeypatch.setattr(read_ahead, "_BATCH_FILES", 2)
    monkeypatch.setattr(Replay, "merge", lambda *both: merged.append(merge(*both)) or merged[-1])
    assert outputs(cli, history) == alone
    assert (set(merged), multiprocessing.active_children()) == ({True, False}, [])


@on_linux
@pytest.mark.parametrize(
    ("cores", "megabytes", "count"), [(4, [1] * 10, 1), (4, [900, 1], 1), (1, [9] * 99, 1), (4, [9] * 99, 4)]
)
def test_processes_start_only_for_cores_and_work_that_are_there(monkeypatch, cores, megabytes, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    assert read_ahead.processes_for([each * 10**6 for each in megabytes]) == count


@on_linux
def test_a_killed_process_is_a_clear_error(cli, history, monkeypatch):
    monkeypatch.setattr(read_ahead, "processes_for", lambda _: 2)
    monkeypatch.setattr(Scanner, "read_apart", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    result = cli("scan", history)
    assert (result.exit_code, result.stdout, "was killed" in result.stderr) == (1, "", True)


ENDLESS = """
import os, time
from watchd.cli.main import main
from watchd.offline import read_ahead, scanner
read_ahead.processes_for = lambda _: 2
scanner.Scanner.read_apart = lambda *_: (os.write(1, b"reading\\n"), time.sleep(600))
main()
"""


@on_linux
@pytest.mark.parametrize(
    ("send", "number", "said"),
    [(os.killpg, signal.SIGINT, "Aborted!"), (os.kill, signal.SIGINT, "Aborted!"), (os.kill, signal.SIGKILL, "")],
)
def test_no_process_outlives_an_interrupted_scan(history, send, number, said):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS, "scan", history], start_new_session=True, **pipes) as scan:
        assert scan.stdout.readline() == "reading\n"
        assert len(psutil.Process(scan.pid).children()) == 2
        send(scan.pid, number)
        assert scan.communicate(timeout=60)[1].strip() == said  # the pipes close only when all have ended


def damaged(value, rng):
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(ODD)
    key, value = rng.choice(list(value) if isinstance(value, dict) else range(len(value))), value.copy()
    value[key] = damaged(value[key], rng)
    if rng.random() < 0.2:
        del value[key]
    return value


def test_an_ordinary_line_gives_what_reading_it_in_full_gives(monkeypatch):
    rng = random.Random(2)
    rows = [row for number in range(30) for row in rows_of(f"s{number}", rng)]
    lines = [json.dumps(damaged(row, rng) if rng.random() < 0.2 else row).encode() for row in rows]
    for number in rng.sample(range(len(lines)), 500):
        line, place = lines[number], rng.randrange(len(lines[number]))
        lines[number] = line[:place] + rng.choice([b"\xff", b"\0", b"\t", b"\\", b"\\u12", b'"', b"0"]) + line[place:]

    def read():
        for first in range(0, len(lines), 50):
            transcript = ClaudeTranscript("s", Redactor(b"key"), ClaudeMemory())
            for line in lines[first : first + 50]:
                yield transcript.read(line), asdict(transcript.memory), dict(transcript.skipped)

    short = list(read())
    assert sum(ordinary.line_of(line) is not None for line in lines) > len(lines) / 2
    monkeypatch.setattr(ordinary, "line_of", lambda _: None)
    assert short == list(read())


@pytest.mark.parametrize("odd", [b'{"a":1}\r{"b":2}', b"\0\0{}", b"\xef\xbb\xbf{}", b"", b'{"a":"\xff"}', b'{"a":NaN}'])
def test_lines_that_are_left_as_bytes_hold_the_same_values(tmp_path, odd):
    def value(line):
        try:
            return repr(jsonlines.loads(line))
        except jsonlines.BadJsonError as error:
            return str(error)

    (path := tmp_path / "lines.jsonl").write_bytes(b'{"first":1}\n' + odd + b'\n{"last":1}')
    assert list(map(value, jsonlines.lines_to_load(path))) == list(map(value, jsonlines.lines(path)))


def test_seen_takes_all_of_a_merge_or_none():
    rng, seen = random.Random(3), Seen()
    old, new = ([rng.getrandbits(64) - 2**63 for _ in range(10_000)] for _ in range(2))
    assert not any(map(seen.add, old))
    assert not seen.merge(array("q", [*new, old[0]]))
    assert sorted(seen.numbers()) == sorted(old)
    assert seen.merge(array("q", new))
    assert all(map(seen.add, old + new))
