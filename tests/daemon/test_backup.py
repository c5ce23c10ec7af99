import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from watchd.store.database import Store, read_key, reading


def test_a_backup_under_load_holds_what_was_acknowledged_and_can_be_served(live, tmp_path):
    watchd, done = live(), threading.Event()
    watchd.send("tool", name="write", id="first")

    def load():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            watchd.send("tool", name="write", args=number)

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        result = watchd.cli("backup", "copy.db")
        done.set()
        loading.result()
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "copy.db").stat().st_mode & 0o077 == 0
    with reading(f"sqlite:///{tmp_path}/copy.db") as (_, runs):
        steps = len(list(runs.events_of("r1")))
    watchd.stop()
    watchd.configure("database: sqlite:///copy.db")
    watchd.start().send("tool", name="write", id="first")
    assert watchd.view()["totals"]["tool_calls"] == steps


@pytest.mark.parametrize(
    ("database", "target", "status", "message"),
    [
        (b"", "watchd.yaml", 2, "exists: name a new file"),
        (b"", "nowhere/copy.db", 1, "No such file"),
        (None, "copy.db", 1, "No such file"),
        (b"my notes " * 100, "copy.db", 1, "not a database"),
    ],
    ids=["target exists", "no folder", "no database", "damaged"],
)
def test_a_backup_that_fails_says_why_and_changes_nothing(cli, tmp_path, database, target, status, message):
    (tmp_path / "watchd.yaml").write_text("version: 1")
    if database is not None:
        (tmp_path / "watchd.db").write_bytes(database)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli("backup", target)
    assert result.exit_code == status and message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("config", "state"), [("watchd", "watchd"), ("agent", "watchd-agent")])
def test_a_shell_finds_the_database_of_a_system_unit(cli, tmp_path, monkeypatch, config, state):
    """Also through a link to the config, and beside the database of a trial by hand."""
    (etc := tmp_path / "etc").mkdir()
    monkeypatch.setattr("watchd.config.databases._UNIT_CONFIGS", etc)
    monkeypatch.setattr("watchd.config.databases._UNIT_STATES", tmp_path / "lib")
    (etc / f"{config}.yaml").write_text("version: 1")
    (tmp_path / "watchd.yaml").symlink_to(etc / f"{config}.yaml")
    for folder in (tmp_path, tmp_path / "lib" / state):
        (store := Store(f"sqlite:///{folder}/watchd.db")).close()
    os.utime(tmp_path / "watchd.db", (0, 0))
    assert f"a copy of {tmp_path}/lib/{state}/watchd.db" in cli("backup", "copy.db").output
    assert read_key(f"sqlite:///{tmp_path}/copy.db") == store.key
    (tmp_path / "watchd.db").unlink()
    assert cli("policy", "backtest").exit_code == 0


@pytest.mark.parametrize("other", ["etc", "lib/watchd"])
def test_a_shell_never_takes_the_newer_database_of_another_config(cli, tmp_path, monkeypatch, other):
    (etc := tmp_path / "etc").mkdir()
    monkeypatch.setattr("watchd.config.databases._UNIT_CONFIGS", etc)
    monkeypatch.setattr("watchd.config.databases._UNIT_STATES", tmp_path / "lib")
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "lib/watchd"))
    (etc / "watchd.yaml").write_text("version: 1")
    (etc / "agent.yaml").symlink_to("watchd.yaml")
    for folder in ("lib/watchd-agent", other):
        Store(f"sqlite:///{tmp_path}/{folder}/watchd.db").close()
    os.utime(own := tmp_path / "lib/watchd-agent/watchd.db", (0, 0))
    assert f"a copy of {own}" in cli("backup", "-c", str(etc / "agent.yaml"), "copy.db").output
