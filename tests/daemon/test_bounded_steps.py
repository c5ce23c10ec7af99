"""However many runs are open, the engine holds few in memory, and reads few in one transaction."""

import sqlite3
from functools import partial

import pytest

from watchd.config.load import load_config
from watchd.engine import controls, due_runs, ingest, queries, run_cache
from watchd.engine.engine import Engine
from watchd.errors import StoreError
from watchd.events import Event
from watchd.orders import Evidence, LookResult
from watchd.store import run_rows
from watchd.store.open_runs import ABOUT_TO_FAIL, OpenRunRows, Which

RUNS, SLICE = [f"r{number:03}" for number in range(100)], 8
RETRY = "mode: recover\nrecovery: {failed: {command: [./retry], reversible: true}, max_per_day: 999}"


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(due_runs, "SLICE", SLICE)
    monkeypatch.setattr(run_cache, "LIVE_KEPT", 10)
    monkeypatch.setattr(run_cache, "FINISHED_KEPT", 3)


@pytest.fixture
def reads(monkeypatch):
    """How many records each transaction has read from the database."""
    counts, decode, transact = [0], run_rows.decode, Engine.transact

    def counting(data):
        counts[-1] += 1
        return decode(data)

    monkeypatch.setattr(run_rows, "decode", counting)
    monkeypatch.setattr(Engine, "transact", lambda *given: counts.append(0) or transact(*given))
    return counts


def send_all(t, kind, **fields):
    t.ingest([Event(run=run, kind=kind, task="job", **fields) for run in RUNS])


def states(t):
    return t.read(queries.status)["states"]


def test_runs_that_have_left_memory_are_still_counted_listed_and_continued(timeline):
    t = timeline()
    send_all(t, "tool", name="edit")
    assert len(t.engine.runs) == 10
    send_all(t, "end", status="ok")
    assert len(t.engine.runs) == 3
    assert (states(t), len(t.read(queries.open_runs, page=2)["runs"])) == ({"ended": 100}, 50)
    t.send("turn", "r007")
    assert (states(t), t.view("r007")["totals"]["tool_calls"]) == ({"ended": 99, "starting": 1}, 1)


def test_a_finished_run_is_not_read_again_until_it_expires(timeline, reads):
    t = timeline("every: 10s\nexpire: 10m")
    send_all(t, "end", status="ok")
    t.wait("1m")
    reads[:] = [0]
    t.wait("8m")
    assert sum(reads) == 0
    t.wait("2m")
    assert states(t) == {} and max(reads) <= 2 * SLICE


@pytest.mark.parametrize("step", ["restart", "reload"])
def test_a_new_config_reaches_every_run_in_slices(timeline, reads, step):
    t = timeline("window: 1h")
    send_all(t, "tool", name="edit")
    t.wait("1m")
    reads[:] = [0]
    getattr(t, step)("window: 30s\nheartbeat: 10s\nstartup: 0s")
    assert states(t) == {"unreachable": 100} and 0 < max(reads) <= 2 * SLICE


def test_evidence_meets_the_new_config_before_the_review_does(timeline):
    t = timeline()
    send_all(t, "tool", name="edit")
    t._write_config("workdir: .\noutcome: [{file: out.md}]", "")
    t.do(Engine.reconfigure, load_config(t.folder / "watchd.yaml"))
    t.send("claim", "r099")
    assert t.state("r099") == "false_success"


def test_the_brake_sees_an_outage_that_takes_many_slices(timeline):
    t = timeline(RETRY.replace("failed", "unreachable") + "\nheartbeat: 10s\nstartup: 0s")
    send_all(t, "heartbeat")
    t.wait("1m")
    assert (states(t), t.verbs(), len(t.notices("brake.on"))) == ({"unreachable": 100}, [], 1)


def test_the_end_of_a_pause_reaches_every_held_action(timeline, reads):
    t = timeline(RETRY, more="brake: {runs: 1000}")
    t.do(controls.pause, on=True, reason=None, by="oncall")
    send_all(t, "end", status="error")
    t.wait("10s")
    reads[:] = [0]
    t.do(controls.pause, on=False, reason=None, by="oncall")
    t.wait("1s")
    assert sorted(order.run for order in t.orders) == RUNS and max(reads) <= 2 * SLICE


def test_a_step_back_of_the_clock_reaches_runs_that_are_not_in_memory(timeline, reads):
    t = timeline("heartbeat: 30s\nstartup: 0s")
    send_all(t, "heartbeat")
    t.wait("10s")
    t.now -= 3600
    reads[:] = [0]
    t.wait("15s")
    assert states(t) == {"starting": 100} and max(reads) <= 2 * SLICE
    t.wait("10s")
    assert states(t) == {"unreachable": 100}


def test_a_failed_commit_reads_no_run_again_but_its_own(timeline, reads, monkeypatch):
    t = timeline()
    send_all(t, "usage")
    t.wait("1s")
    reads[:] = [0]
    evidence = Evidence(t.adapters["native"].sender(local=True), [Event(run="r099", kind="usage")])
    with monkeypatch.context() as full:
        full.setattr(t.store._db.dialect, "do_commit", partial(_fail, sqlite3.OperationalError("disk is full")))
        for job in (partial(ingest.take, result=evidence), Engine.tick, Engine.tick):
            with pytest.raises(StoreError):
                t.do(job)
    t.wait("3s")
    assert (t.view("r099")["totals"]["model_calls"], sum(reads)) == (1, 1)


def _fail(error, *_):
    raise error


def test_an_earlier_failure_is_superseded_by_a_run_that_closed_before_a_restart(timeline):
    t = timeline("workdir: .\noutcome: [{file: out.md}]\n" + RETRY.replace("failed", "false_success"))
    t.send("claim", "early")
    t.wait("5s")
    t.outcome = "pass"
    t.send("claim", "later")
    t.do(controls.close_run, "later", "oncall")
    t.outcome = "fail"
    t.restart()
    t.finish()
    t.wait("10m")
    assert t.trail("closed", "early") == ["superseded"]


def test_a_review_that_is_asked_for_again_and_again_still_reaches_the_last_run(timeline):
    t = timeline(RETRY, more="brake: {runs: 1000}")
    t.do(controls.pause, on=True, reason=None, by="oncall")
    send_all(t, "end", status="error")
    t.wait("10s")
    for _ in range(len(RUNS) // SLICE + 1):
        t.do(controls.pause, on=False, reason=None, by="oncall")
    assert sorted(order.run for order in t.orders) == RUNS


@pytest.mark.parametrize("progress", ["", "progress: {command: [./count]}"], ids=["completion", "reading"])
def test_one_runs_news_does_not_go_through_its_tasks_other_runs(timeline, progress):
    t, work = timeline(f"workdir: .\noutcome: [{{file: out.md}}]\nevery: 10s\n{progress}"), []
    t.outcome = "pass"
    t.send("start", "one")
    t.wait(11)
    database = t.store._db.connection.driver_connection
    for number in range(5000):
        database.execute(
            "INSERT INTO open_runs (id, task, state, since, flags, words, turns) "
            "VALUES (?, 'job', 'working', 0, 0, '', '')",
            [number],
        )
        database.execute("INSERT INTO turns SELECT ?, directory, task, NULL, 0, 1e18 FROM turns LIMIT 1", [number])
    database.commit()
    database.set_progress_handler(lambda: work.append(1), 1000)  # of SQLite's instructions
    t.wait(10) if progress else t.send("claim", "one")
    t.tick()
    assert t.probed[-1] == ("progress" if progress else "outcome") and len(work) < 10


def test_a_look_reads_only_the_runs_whose_processes_have_changed(timeline, reads):
    t = timeline("startup: 0s")
    send_all(t, "start", pid=42, born=1.0)
    t.process("stopped", run="r000")
    send_all(t, "heartbeat")
    assert t.state("r000") == "unreachable"
    reads[:] = [0]
    t.report(LookResult([], [(run, 42, "alive") for run in RUNS]))
    assert sum(reads) <= 1 and t.state("r000") != "unreachable"


def test_many_failures_do_not_each_go_through_all_the_others(timeline, monkeypatch):
    t, asked, count = timeline(RETRY, more="brake: {runs: 2, share: 0.9}"), [], OpenRunRows.count
    t.ingest([Event(run=f"healthy{run}", kind="start", task="job") for run in RUNS])
    monkeypatch.setattr(OpenRunRows, "count", lambda rows, which, most: asked.append(which) or count(rows, which, most))
    send_all(t, "end", status="error")
    assert t.trail("decision", RUNS[-1]) == ["gathering"]
    assert asked.count(Which(ABOUT_TO_FAIL)) == 1
