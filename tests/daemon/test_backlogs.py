"""A source reads a backlog in bounded looks, which find what one large look would, and starve nothing."""

import asyncio
import json
import os
from collections import Counter
from pathlib import Path

import pytest
from watchd.adapters.native.source import FileSource

from tests.claude_code import playback as claude
from tests.openclaw import home as openclaw
from tests.sessions import playback as sessions
from watchd.adapter import backlog
from watchd.orders import LookOrder
from watchd.privacy.redactor import Redactor
from watchd.worker import sources
from watchd.worker.sources import SourceReader

FILES = "sources: {native: {files: [logs/*]}}"
RESTARTS = """
mode: recover
outcome: [{file: /out.md}]
recovery: {false_success: {command: [restart], reversible: true}}
"""


def step(run, number=0):
    return {"run": run, "kind": "progress", "value": number, "task": "job"}


def write(path, events):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(event) + "\n" for event in events)


def looks(poll, cursors, now=0):
    """Each is committed once the next is asked for."""
    more = True
    while more:
        batch = poll(cursors, now)
        yield batch
        more = batch.more
        for key, value in json.loads(json.dumps(batch.cursors)).items():
            cursors.pop(key, None) if value is None else cursors.update({key: value})


def values(batches):
    return [event.value for batch in batches for event in batch.events]


def following(folder):
    return FileSource([folder / "*"], Redactor(b"")).poll


@pytest.mark.parametrize(
    "text",
    [
        lambda events: "".join(json.dumps(each) + "\n" for each in events),
        lambda events: "".join(json.dumps(each, indent=0) + "\n" for each in events),
        lambda events: json.dumps(events),
        lambda events: json.dumps(events, indent=2),
        lambda events: "[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n",
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_files_backlog_comes_in_bounded_looks_however_it_is_laid_out(tmp_path, text, restarts):
    (tmp_path / "a").write_text(text([step("r", i) for i in range(2000)]))
    poll = (lambda *arguments: following(tmp_path)(*arguments)) if restarts else following(tmp_path)
    batches = list(looks(poll, {}))
    assert values(batches) == list(range(2000)) and not any(each.skipped for each in batches)
    assert max(len(each.events) for each in batches) <= 2 * backlog.LINES


def test_a_look_that_was_not_committed_is_read_again(tmp_path):
    for number in range(3):
        write(tmp_path / f"f{number}", [step("r", number * 300 + i) for i in range(300)])
    poll = following(tmp_path)
    twice = looks(lambda cursors, now: poll(cursors, now) and poll(cursors, now), {})
    assert values(twice) == list(range(900))


def test_a_live_file_goes_before_a_backlog_but_not_before_its_own_rotated_copy(tmp_path):
    write(tmp_path / "big.ndjson", [step("big", i) for i in range(10_000)])
    poll, cursors = following(tmp_path), {}
    cursors |= poll(cursors, 0).cursors
    (tmp_path / "big.ndjson").rename(tmp_path / "big.ndjson.1")
    write(tmp_path / "big.ndjson", [step("big", 10_000)])
    write(tmp_path / "live.ndjson", [step("live", -1)])
    assert values(looks(poll, cursors, now=1)) == [-1, *range(backlog.LINES, 10_001)]


@pytest.mark.parametrize("name", ["run-{}.ndjson", "run.{}.ndjson"])
def test_ten_times_the_files_cost_ten_times_the_calls_to_read_and_to_miss(tmp_path, monkeypatch, name):
    def cost(number):
        paths, cursors = [tmp_path / str(number) / name.format(i) for i in range(number)], {}
        for i, path in enumerate(paths):
            write(path, [step(f"r{i}")] * 20)
        poll, before = following(paths[0].parent), calls.total()
        assert len(values(looks(poll, cursors))) == 20 * number
        for path in paths[::2]:
            path.unlink()
        assert values(looks(poll, cursors)) == []
        return calls.total() - before

    def counted(name, real):
        return lambda *arguments, **keywords: calls.update([name]) or real(*arguments, **keywords)

    calls = Counter()
    for owner, method in ((os, "stat"), (os, "scandir"), (Path, "open")):
        monkeypatch.setattr(owner, method, counted(method, getattr(owner, method)))
    assert cost(600) <= 12 * cost(60)


def test_a_run_in_a_backlog_is_answered_when_that_is_read_and_a_live_files_run_at_once(timeline):
    t = timeline(RESTARTS, FILES)
    old = [step("old"), {"run": "old", "kind": "claim"}]
    write(t.folder / "logs/big", [*old, *(step("filler", i) for i in range(6000)), {"run": "old", "kind": "turn"}])
    write(t.folder / "logs/live", [step("live"), {"run": "live", "kind": "claim"}])
    meanwhile = []
    for batch in looks((native := t.adapters["native"]).poll, {}):
        t.look(native, batch)
        t.wait("1s")
        meanwhile = [(order.run, order.verb) for order in t.orders] if batch.more else meanwhile
    t.wait("20s")
    assert meanwhile == [("live", "start")] and len(t.orders) == 1
    assert t.trail(run="old") == [] and "false_success" not in t.states("old")


def test_a_process_counts_as_gone_only_after_the_backlog_and_a_files_error_lasts_through_it(timeline, monkeypatch):
    t, sent = timeline("", FILES), []
    write(t.folder / "logs/big", [step("r", i) for i in range(6000)])
    (t.folder / "logs/wide").write_text("{}\n", encoding="utf-16")

    async def send(result):
        sent.append(result)
        if len(sent) == 3:  # so that the backlog outlasts the first look
            monkeypatch.setattr(sources.time, "monotonic", lambda real=sources.time.monotonic: real() + 2)

    async def until_gone():
        reader = SourceReader(t.adapters, send)
        await reader.look(LookOrder(gone := [("r", 2**30, 1.0)], {"native": {}}), t.hasher)
        while not any(each.processes for each in sent):
            await reader.look(LookOrder(gone), t.hasher)

    asyncio.run(until_gone())
    found = [each for look in sent for each in look.sources if each.sender.runtime == "native"]
    assert values(found) == list(range(6000)) and all("file wide" in each.errors for each in found)


def both_ways(timeline, monkeypatch, runtime, home, cursors):
    """The events of each run, read in one look and read two lines at a time."""
    found = []
    t = timeline("", f"sources: {{{runtime}: {{home: {home}}}}}")
    for lines in (10**6, 2):
        monkeypatch.setattr(backlog, "LINES", lines)
        adapter = t.config.adapters(t.hasher)[runtime]
        batches = list(looks(adapter.poll, dict(cursors), t.now))
        assert not any(each.errors for each in batches)
        found.append(Counter(repr(event) for batch in batches for event in batch.events))
    assert len(batches) > 1 and found[0] and found[0] == found[1]
    return batches


def has_a_file_to_follow(name):
    return any(row.get("file", "").endswith(".jsonl") for row in sessions.load(name)[1])


@pytest.mark.parametrize("name", list(filter(has_a_file_to_follow, sessions.names())))
def test_small_looks_find_the_same_in_codex_and_gemini_files(timeline, monkeypatch, tmp_path, name):
    sessions.write_files(name, tmp_path / "agent")
    batches = both_ways(timeline, monkeypatch, name.partition("/")[0], "agent", {"since": 0})
    assert any(each.unfinished for each in batches)


@pytest.mark.parametrize("runtime", ["codex", "gemini"])
def test_a_look_lists_the_processes_once_however_many_sessions_are_new(timeline, monkeypatch, tmp_path, runtime):
    (path,) = sessions.write_files(f"{runtime}/after_tool", tmp_path / "agent")
    for number in range(40):
        path.with_stem(f"{path.stem}{number}").write_bytes(path.read_bytes())
    adapter, listings = timeline("", f"sources: {{{runtime}: {{home: agent}}}}").adapters[runtime], []
    monkeypatch.setattr("psutil.pids", lambda: listings.append(1) or [])
    batches = list(looks(adapter.poll, {"since": 0}, path.stat().st_mtime))
    assert 0 < len(listings) <= len(batches) < 10


def copy_transcripts(home, number):
    lines = [json.dumps(row["line"]) + "\n" for row in claude.load("working")[1] if "line" in row]
    (home / "projects/p").mkdir(parents=True)
    for i in range(number):
        (home / f"projects/p/s{i}.jsonl").write_text("".join(lines))
    return lines


def test_small_looks_find_the_same_in_claude_code_transcripts_and_their_subagents(timeline, monkeypatch, tmp_path):
    lines = copy_transcripts(tmp_path / "cc", 3)
    (tmp_path / "cc/projects/p/s0/subagents").mkdir(parents=True)
    (tmp_path / "cc/projects/p/s0/subagents/agent-a.jsonl").write_text("".join(lines))
    batches = both_ways(timeline, monkeypatch, "claude_code", "cc", {"since": 0})
    assert {run for each in batches for run in each.unfinished} == {"s0", "s1", "s2"}


def test_copied_transcripts_come_a_few_at_a_time_and_a_restart_loses_none(timeline, tmp_path):
    lines = copy_transcripts(tmp_path / "cc", 100)
    t = timeline("", "sources: {claude_code: {home: cc}}")
    batches = list(looks(lambda *given: t.config.adapters(t.hasher)["claude_code"].poll(*given), {"since": 0}, t.now))
    runs = [{event.run for event in batch.events} for batch in batches]
    assert len(set().union(*runs)) == 100 and max(map(len, runs)) <= backlog.LINES / len(lines) + 1


def test_a_sessions_exit_comes_after_the_rest_of_its_transcript(timeline, monkeypatch, tmp_path):
    monkeypatch.setattr(backlog, "LINES", 2)
    copy_transcripts(tmp_path / "cc", 1)
    t = timeline("", "sources: {claude_code: {home: cc}}")
    cursors = {"since": 0, "status:1.json": {"session": "s0", "pid": 2**30, "born": 1.0, "said": None}}
    kinds = [event.kind for batch in looks(t.adapters["claude_code"].poll, cursors, t.now) for event in batch.events]
    assert kinds.index("exit") == len(kinds) - 1 and kinds.count("tool") == 5


@pytest.mark.parametrize("capture", sorted({name.split("/")[0] for name in openclaw.captures() if "/end/" in name}))
def test_small_looks_find_the_same_in_openclaw_transcripts(timeline, monkeypatch, capture):
    claw, found = openclaw.Home(timeline, capture), []
    since = claw.t.now
    claw.put("end")
    for lines in (10**6, 1):
        monkeypatch.setattr(backlog, "LINES", lines)
        adapter, cursors = claw.t.config.adapters(claw.t.hasher)["openclaw"], {"since": since}
        batches = [batch for _ in range(2) for batch in looks(adapter.poll, cursors, claw.t.now)]
        found.append(Counter(repr(event) for batch in batches for event in batch.events))
    assert found[0] == found[1]
