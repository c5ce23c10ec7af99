import time
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from tests.live import eventually
from watchd.config.document import ConfigError
from watchd.engine import controls, ingest
from watchd.engine.controls import sweep
from watchd.events import Event, Stage
from watchd.orders import Evidence
from watchd.store import retention
from watchd.store.schema import metadata

TASK = """
mode: recover
outcome: {file: out.md}
workdir: .
recovery: {false_success: {command: [redo]}, max_per_day: 1, approval_ttl: 9d}
"""
TWO_DAYS = "retention: 2d\nkeep_results: 2d"


def later(t, duration):
    t.restart(down=duration)
    while t.do(sweep):
        pass


def rows(t):
    """How many each table has, for those that have any."""
    tables = {name: table for name, table in metadata.tables.items() if name != "facts"}
    counts = t.do(lambda e: {n: e.store._db.scalar(select(func.count()).select_from(x)) for n, x in tables.items()})
    return {name: count for name, count in counts.items() if count}


def events(t, run="r1"):
    return t.do(lambda engine: list(engine.store.runs.events_of(run)))


def deliver(engine):
    while delivery := engine.store.notices.first_due("ops", 0):
        engine.store.notices.remove([delivery])


def false_claim(t, run="r1"):
    t.send("tool", run, name="write", id="step")
    t.send("claim", run)
    t.wait("3s")


def whole_life(t, run="r1"):
    false_claim(t, run)
    t.decide()
    t.outcome = "pass"
    t.finish()
    t.wait("3s")
    t.outcome = "fail"
    t.do(controls.close_run, run, "oncall")
    t.do(deliver)


def test_a_closed_run_stays_for_the_retention_and_then_leaves_nothing(timeline):
    t = timeline(TASK, TWO_DAYS)
    whole_life(t)
    before = t.view()
    later(t, "47h")
    assert t.view() == before
    assert set(rows(t)) >= {
        "runs",
        "seen",
        "packs",
        "verdicts",
        "incidents",
        "trail",
        "actions",
        "approvals",
        "notices",
    }
    later(t, "2h")
    assert rows(t) == {}


def test_the_retention_starts_when_a_run_closes_not_at_its_last_event(timeline):
    t = timeline(TASK, TWO_DAYS)
    t.send("wait", reason="review", due="20d")
    later(t, "10d")
    t.do(controls.close_run, "r1", "oncall")
    later(t, "1d")
    assert (t.states(), t.trail("closed")) == (["waiting"], ["closed"])


def test_an_open_run_keeps_its_totals_its_approval_and_its_unsent_notices(timeline):
    t = timeline(TASK, TWO_DAYS)
    false_claim(t)
    told, trail = t.told(), t.trail()
    later(t, "3d")
    assert (t.told(), t.trail(), t.states()) == (told, trail, ["false_success"])
    assert (events(t), t.view()["totals"]["tool_calls"]) == ([], 1)
    t.decide()
    t.wait("4s")
    assert t.verbs() == ["start"]


def test_an_open_incident_is_not_acted_on_again_however_old_its_action(timeline):
    t = timeline(TASK, TWO_DAYS)
    false_claim(t)
    t.decide()
    t.finish()
    t.wait("3s")
    later(t, "3d")
    t.wait("1m")
    assert (t.verbs(), rows(t)["actions"]) == (["start"], 1)


def test_a_notice_that_was_given_up_goes_with_its_delivery(timeline):
    t = timeline("", TWO_DAYS)
    t.send("wait", reason="review", due="20d")
    t.do(lambda e: e.store.notices.failed([e.store.notices.first_due("ops", 0)], "HTTP 410", None, None))
    later(t, "1d")
    assert {"notices", "deliveries"} <= set(rows(t))
    later(t, "2d")
    assert not {"notices", "deliveries"} & set(rows(t))


def test_a_run_that_reopens_in_the_transaction_of_a_sweep_keeps_its_record(timeline):
    t = timeline("expire: 10s", TWO_DAYS)
    t.send("tool", name="write")
    t.wait("11s")
    assert t.view()["closed"]
    t.restart(down="3d")
    sender = t.adapters["native"].sender(local=True)
    t.engine.transact(t.now, [lambda e: ingest.take(e, Evidence(sender, [Event(run="r1", kind="tool")])), sweep])
    t.restart()
    assert (t.view()["closed"], t.view()["totals"]["tool_calls"]) == (False, 2)


def test_packing_keeps_every_event_in_order_and_repeats_are_still_dropped(timeline, monkeypatch):
    monkeypatch.setattr(retention, "ROWS", 20)
    t, sent = timeline(), []
    start = Event(run="r1", kind="start", labels={"a": "x\ny\u2028"}, stages=[Stage("plan")], interactive=False)
    for event in [start, *(Event(run="r1", kind="tool", id=str(n), ok=n % 2 == 0, value=0) for n in range(50))]:
        t.ingest([event, replace(event, run="r2")])
        sent.append((t.now, event))
        t.wait("1s")
    later(t, "2h")
    assert "events" not in rows(t)
    assert t.ingest([sent[1][1], last := Event(run="r1", kind="claim")]) == 1
    assert events(t) == [*((at, replace(event, id=None)) for at, event in sent), (t.now, last)]  # ids are hashed apart


def test_the_file_levels_off_under_steady_load(timeline, monkeypatch):
    monkeypatch.setattr(retention, "ROWS", 40)  # so that a sweep takes many transactions
    t, pages, counts = timeline(TASK, TWO_DAYS), [], []
    for day in range(12):
        for run in (f"day{day:02}", "endless"):
            t.ingest([Event(run=run, kind="tool", id=f"{day}/{n}", args=t.hasher.args([day, n])) for n in range(300)])
        whole_life(t, f"day{day:02}")
        later(t, "25h")
        pages.append(t.do(lambda engine: engine.store._db.exec_driver_sql("PRAGMA page_count").scalar()))
        counts.append(rows(t))
    assert counts[-1] == counts[4]
    assert pages[-1] - pages[4] < (pages[1] - pages[0]) / 2


def test_a_retention_that_would_forget_the_daily_cap_is_refused(timeline):
    with pytest.raises(ConfigError, match=r"retention: write 1d or more"):
        timeline("", "retention: 23h")


def test_the_daemon_sweeps_by_itself(timeline, live):
    t = timeline(start=time.time() - 31 * 86400)
    for run in ("closed", "open"):
        t.send("tool", run, name="write")
    t.do(controls.close_run, "closed", "oncall")
    t.store.close()
    watchd = live()
    eventually(lambda: watchd.http.get("/v1/runs/closed").status_code == 404)
    assert watchd.view("open")["totals"]["tool_calls"] == 1
