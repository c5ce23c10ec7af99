"""A database that is full, locked, read-only or damaged."""

import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import pytest

from tests.integration.faults.daemon import JOB, WINDOW_S, Agent
from tests.live import eventually
from tests.live_worker import TOKEN, LiveWorker


@pytest.fixture
def database(tmp_path):
    return tmp_path / "watchd.db"


def connect(database):
    return closing(sqlite3.connect(database, isolation_level=None, timeout=30))


def post(daemon, run="r1"):
    return daemon.http.post("/v1/events", json={"run": run, "kind": "usage"})


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def stays_out_of_service(daemon, *words):
    """For longer than a window, every way of asking gives the cause and the fix."""
    eventually(lambda: not daemon.is_ready())
    status, until = daemon.cli("status"), time.monotonic() + WINDOW_S
    assert status.returncode == 1 and all(word in status.stderr for word in words)
    while time.monotonic() < until:
        ready, refused = daemon.http.get("/readyz"), post(daemon)
        assert (ready.status_code, refused.status_code, refused.headers["retry-after"]) == (503, 503, "2")
        assert all(word in ready.text and word in refused.text for word in words)
        assert str(daemon.folder) not in ready.text + refused.text  # neither takes an operator's token
        time.sleep(0.1)
    assert daemon.http.get("/healthz").is_success and "watchd_ready 0" in daemon.http.get("/metrics").text


@pytest.mark.isolated
def test_a_full_disk_that_holds_the_log_too_is_waited_out(make, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        daemon = make(JOB + "database: sqlite:///disk/watchd.db")
        daemon.log = disk / "watchd.log"
        daemon.start()
        with Agent(daemon) as agent:
            with daemon.log.open("a") as log:  # no room is left in its last block
                log.write("\n" * (-daemon.log.stat().st_size % 4096))
            fill(disk)
            stays_out_of_service(daemon, "disk is full", "Free")
            (disk / "filler").unlink()
            assert daemon.saw_no_trouble()
        assert agent.refused and "committing_again" in daemon.log.read_text()
        daemon.kill()
        assert daemon.start().view("healthy")["totals"]["model_calls"] == agent.acknowledged
        assert daemon.stop() == 0 and "Traceback" not in daemon.log.read_text()


@pytest.mark.isolated
def test_a_start_on_a_full_disk_says_so_and_goes_on_when_there_is_room(make, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        daemon = make("database: sqlite:///disk/watchd.db")
        # With no database, with one that was closed, and with one that a crash left open.
        for starts, end in enumerate([daemon.stop, daemon.kill, daemon.stop], 1):
            fill(disk)
            daemon.launch()
            eventually(lambda: daemon.answers("/healthz"))
            stays_out_of_service(daemon, "disk is full", "Free")
            assert daemon.log.read_text().count(f"{disk}/watchd.db cannot grow") == starts
            (disk / "filler").unlink()
            eventually(lambda: daemon.answers("/readyz"))
            assert post(daemon).is_success and daemon.view()["totals"]["model_calls"] == starts
            end()
        fill(disk)
        daemon.launch()
        eventually(lambda: daemon.answers("/healthz"))
        assert daemon.stop() == 0


def append_to(file, run, count):
    with file.open("a") as lines:
        lines.write(f'{{"run": "{run}", "kind": "usage"}}\n' * count)


@pytest.mark.isolated
def test_a_full_disk_repeats_no_notice_and_loses_no_line_of_a_source(make, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        daemon = make(JOB + "database: sqlite:///disk/watchd.db\nsources: {native: {files: [events.ndjson]}}").start()
        daemon.hook.answering.clear()
        daemon.send("end", run="failed", status="error")
        eventually(lambda: daemon.hook.requests)
        fill(disk)
        eventually(lambda: not post(daemon).is_success)
        append_to(tmp_path / "events.ndjson", "filed", 500)
        daemon.hook.answering.set()
        daemon.process.send_signal(signal.SIGHUP)
        stays_out_of_service(daemon, "disk is full")
        (disk / "filler").unlink()
        eventually(lambda: "reloaded" in daemon.log.read_text())
        eventually(lambda: daemon.view("filed").get("totals", {}).get("model_calls") == 500)
        sent = [headers["webhook-id"] for _, headers, _ in daemon.hook.requests]
        assert len(sent) == len(set(sent))
        assert daemon.log.read_text().count("disk is full") == 1


@pytest.mark.isolated
def test_a_worker_waits_out_a_full_disk_at_its_start_and_later(make, tmp_path):
    daemon = make(f"auth: {{operators: {{me: operator-token}}, workers: {{ci: {TOKEN}}}}}").start()
    daemon.http.headers["authorization"] = "Bearer operator-token"
    config = "database: sqlite:///../disk/watchd.db\nsources: {native: {files: [events.ndjson]}}"
    with small_disk(tmp_path / "disk") as disk, closing(LiveWorker(tmp_path / "host", daemon.url, config)) as worker:
        for outages in (1, 2):
            fill(disk)
            if outages == 1:
                worker.start_cut_off()
            append_to(worker.folder / "events.ndjson", "filed", 500)
            eventually(lambda: not post(worker).is_success)
            for _ in range(20):
                for reply in (post(worker), worker.http.get("/readyz")):
                    assert reply.status_code == 503 and "disk is full" in reply.text
                time.sleep(0.2)
            assert worker.log.read_text().count("disk is full") == outages
            (disk / "filler").unlink()
            eventually(lambda: worker.answers("/readyz"))
            eventually(lambda lines=500 * outages: daemon.view("filed").get("totals", {}).get("model_calls") == lines)
            assert post(worker).is_success
        assert worker.stop() == 0 and "Traceback" not in worker.log.read_text()


def test_a_brief_lock_is_waited_for_and_a_long_one_is_named(make, database):
    daemon = make().start()
    with Agent(daemon) as agent, connect(database) as other:
        for _ in range(3):
            other.execute("BEGIN IMMEDIATE")
            time.sleep(0.4)
            other.execute("ROLLBACK")
            time.sleep(0.2)
        assert agent.refused == 0
        other.execute("BEGIN IMMEDIATE")
        stays_out_of_service(daemon, "locked by another process", "End")
        other.execute("ROLLBACK")
        assert daemon.saw_no_trouble()
    assert daemon.view("healthy")["totals"]["model_calls"] == agent.acknowledged
    assert daemon.log.read_text().count("transaction_failed") == 1


def test_an_actions_result_outlasts_a_lock(make, database, tmp_path):
    script = "echo >> ran; until [ -e go ]; do sleep 0.1; done; touch out.md"
    action = f"{{failed: {{command: [sh, -c, '{script}'], reversible: true}}}}"
    job = f"{{owner: ops, mode: recover, workdir: ., outcome: [{{file: out.md}}], recovery: {action}}}"
    daemon = make(f"tasks: {{job: {job}}}").start()
    daemon.send("end", status="error")
    eventually((tmp_path / "ran").exists)
    with connect(database) as other:
        other.execute("BEGIN IMMEDIATE")
        (tmp_path / "go").touch()
        eventually(lambda: not daemon.is_ready())
    daemon.notice("incident.resolved")
    assert (daemon.trail("action"), (tmp_path / "ran").read_text()) == (["started", "done"], "\n")


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_database_that_cannot_be_written_is_refused_at_the_start(make, tmp_path, what):
    config, folder = "database: sqlite:///state/watchd.db", tmp_path / "state"
    first = make(config).start()
    assert post(first).is_success and first.stop() == 0
    daemon, path = make(config, unprivileged=True), folder if what == "folder" else folder / "watchd.db"
    path.chmod((mode := path.stat().st_mode) & ~0o222)
    said = daemon.refusal()
    assert "cannot be written" in said and "permissions" in said
    path.chmod(mode)
    assert post(daemon.start()).is_success and daemon.view()["totals"]["model_calls"] == 2


def overwrite(database, table):
    """The first page of the table."""
    with connect(database) as db:
        eventually(lambda: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0)
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with database.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xaa" * 4096)


def spoil_record(database):
    with connect(database) as db:
        db.execute("UPDATE runs SET data = substr(data, 1, 40) WHERE id = 'r1'")


DAMAGE = {
    "garbage": lambda database: database.write_bytes(b"\xaa" * 20_000),
    "halved": lambda database: os.truncate(database, database.stat().st_size // 2),
    "page": lambda database: overwrite(database, "facts"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_database_that_was_damaged_while_stopped_is_refused_untouched(make, database, damage):
    daemon = make().start()
    assert post(daemon).is_success and daemon.stop() == 0
    DAMAGE[damage](database)
    before = database.read_bytes()
    said = daemon.refusal()
    assert f"{database} is damaged" in said and "Restore a backup" in said
    assert database.read_bytes() == before


@pytest.mark.parametrize("damage", ["page", "record"])
def test_damage_that_is_found_while_running_ends_all_judging_and_writing(make, database, tmp_path, damage):
    daemon = make().start()
    assert post(daemon).is_success and daemon.http.post("/v1/runs/r1/close").is_success
    with Agent(daemon):
        assert daemon.cli("backup", "copy.db").returncode == 0
        if damage == "page":
            overwrite(database, "ix_trail_run")
        else:
            spoil_record(database)
        assert daemon.http.get("/v1/runs/r1").status_code == 503
        files = [database, database.with_name("watchd.db-wal")]
        before = [path.read_bytes() for path in files]
        stays_out_of_service(daemon, "is damaged", "Restore a backup")
        assert [path.read_bytes() for path in files] == before and daemon.stop() == 0
        for path in tmp_path.glob("watchd.db*"):
            path.unlink()
        (tmp_path / "copy.db").rename(database)
        assert daemon.start().saw_no_trouble()
