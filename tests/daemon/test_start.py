"""What a start leaves out, and the daemon's recurring work."""

import asyncio
import contextlib
import sqlite3

from sqlalchemy import create_engine, inspect

from tests.live import eventually
from watchd.config.load import load_config
from watchd.daemon import service
from watchd.daemon.repeat import every
from watchd.engine.engine import Engine
from watchd.errors import UnavailableError
from watchd.store.migrations import head, run

UNUSED = {"alembic", "apprise", "aiomqtt", "genai_prices", "grpc", "httpx", "psycopg", "pygments", "rich"}


def imported(daemon):
    lines = [line for line in daemon.log.read_text().splitlines() if line.startswith("import '")]
    return {line.split("'")[1].partition(".")[0] for line in lines}


def test_a_library_is_loaded_only_once_it_is_used(live):
    daemon = live("tasks: {job: {owner: ops}}", env={"PYTHONVERBOSE": "1"})
    daemon.stop()
    daemon.start()
    assert "sqlalchemy" in imported(daemon) and not imported(daemon) & UNUSED
    daemon.send("usage", model="gpt-4o", input_tokens=1_000_000)
    daemon.send("end", status="error")
    daemon.notice("run.failed")
    assert daemon.view()["totals"]["cost_usd"] > 0
    eventually(lambda: imported(daemon) & UNUSED == {"genai_prices", "httpx"})


def test_a_new_database_is_the_same_without_the_migrations(tmp_path):
    def built_by(upgrade):
        engine = create_engine(f"sqlite:///{tmp_path / upgrade.__module__}")
        with engine.begin() as db, contextlib.ExitStack() as stack:
            stack.callback(engine.dispose)
            upgrade(db)
            ask, tables = db.exec_driver_sql, inspect(db).get_table_names()
            return {
                "columns": {it: sorted(row[1:] for row in ask(f"PRAGMA table_info({it})")) for it in tables},
                "indexes": sorted(ask("SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'index'")),
                "rows": {it: ask(f"SELECT * FROM {it}").all() for it in tables},
                "counters": sorted(ask("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'")),
            }

    assert built_by(head.upgrade) == built_by(run.upgrade)


def test_recurring_work_goes_on_after_a_turn_has_failed():
    faults = [UnavailableError(), sqlite3.Error()]

    async def scenario():
        done = asyncio.Event()

        async def work():
            if faults:
                raise faults.pop()
            done.set()

        repeating = asyncio.create_task(every(0, work))
        await asyncio.wait_for(done.wait(), 30)
        repeating.cancel()

    asyncio.run(scenario())
    assert not faults


def test_the_start_waits_for_one_slice_of_a_tick_and_the_rest_follow_at_once(tmp_path, monkeypatch):
    left, fed = [False, True, True, True], []
    monkeypatch.setattr(Engine, "tick", lambda _: left.pop())
    monkeypatch.setattr(service, "_TICK_S", 3600)
    monkeypatch.setattr(service.Systemd, "feed_watchdog", lambda _: fed.append(len(left)))
    (tmp_path / "watchd.yaml").write_text("version: 1")

    async def scenario():
        daemon = service.Daemon(load_config(tmp_path / "watchd.yaml"))
        async with daemon.running(None):
            assert fed == [3] and daemon.is_ready
            await asyncio.to_thread(eventually, lambda: len(fed) == 4)

    asyncio.run(scenario())
    assert fed == [3, 2, 1, 0]
