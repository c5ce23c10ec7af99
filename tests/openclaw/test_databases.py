"""watchd reads OpenClaw's databases whole, and holds no lock that would fail a writer that does not wait."""

import shutil
import subprocess
import sys

import pytest
from watchd.adapters.openclaw.databases import read_database
from watchd.adapters.openclaw.files import UnreadableError

# A process of its own, as the connections of one process share their locks.
WRITER = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None)
db.executescript(sys.argv[2])
print(flush=True)
sys.stdin.read()
os._exit(0) if sys.argv[3] == "crash" else db.close()
"""
FIRST = "CREATE TABLE rows (n); INSERT INTO rows VALUES (1);"
WAL = "PRAGMA journal_mode = WAL;"


def write(path, script, end="close"):
    subprocess.run([sys.executable, "-c", WRITER, path, script, end], input="", stdout=subprocess.DEVNULL, check=True)


def rows(db):
    return [n for (n,) in db.execute("SELECT n FROM rows")]


def contents(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state #1?.sqlite"


@pytest.mark.parametrize(("mode", "end"), [(WAL, "close"), (WAL, "crash"), ("", "close")])
def test_reading_a_database_that_nobody_has_open_writes_nothing(path, mode, end):
    """Rebuilding the index on disk is what takes the write lock."""
    write(path, mode + FIRST, end)
    before = contents(path.parent)
    assert read_database(path, rows) == [1]
    assert contents(path.parent) == before


@pytest.mark.parametrize(
    ("mode", "end", "script"),
    [(WAL, "close", "PRAGMA locking_mode = EXCLUSIVE;"), (WAL, "crash", ""), ("", "close", ""), ("", "close", WAL)],
)
def test_a_writer_that_starts_during_a_reading_is_not_refused_and_the_reading_is_of_one_commit(path, mode, end, script):
    write(path, mode + FIRST, end)
    writes = [script + "UPDATE rows SET n = 2; CREATE TABLE more (n);"]

    def query(db):
        before = rows(db)
        if writes:
            write(path, writes.pop())
        return before, rows(db)

    assert read_database(path, query) == (([1], [1]) if end == "crash" else ([2], [2]))
    assert read_database(path, rows) == [2]


def test_what_is_only_in_a_live_writers_log_is_read_also_through_a_link_and_in_a_copy(path, tmp_path):
    command = [sys.executable, "-c", WRITER, path, WAL + FIRST + "BEGIN; INSERT INTO rows VALUES (2);", "close"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        (tmp_path / "link").symlink_to(path)
        for end in ("", "-wal"):
            shutil.copy(f"{path}{end}", tmp_path / f"copy{end}")
        assert [read_database(each, rows) for each in (path, tmp_path / "link", tmp_path / "copy")] == [[1]] * 3


def test_a_database_that_changes_under_every_reading_is_unreadable(path):
    write(path, FIRST)
    with pytest.raises(UnreadableError, match="changes too often"):
        read_database(path, lambda _: write(path, "INSERT INTO rows VALUES (zeroblob(10000))"))
