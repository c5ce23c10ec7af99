import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from watchd.adapters.native.source import FileSource

from watchd.engine import queries
from watchd.privacy.redactor import Redactor


class Log:
    """A file of numbered events, and a follower that keeps its cursors as the store would."""

    def __init__(self, folder, pattern):
        self.path, self.pattern = folder / "agent.ndjson", folder / pattern
        self.written = self.rotations = 0
        self.cursors, self.read, self.source = {}, [], FileSource([self.pattern], Redactor(b""))
        self.path.touch()

    def write(self, path=None):
        with (path or self.path).open("a") as file:
            file.write(json.dumps({"run": "r1", "kind": "progress", "value": self.written}) + "\n")
        self.written += 1

    def look(self):
        batch = self.source.poll(self.cursors, 0)
        assert (batch.errors, batch.skipped) == ({}, 0)
        self.cursors = {
            key: value for key, value in json.loads(json.dumps(self.cursors | batch.cursors)).items() if value
        }
        self.read += [int(event.value) for event in batch.events]

    def _rotated(self):
        self.write()
        self.look()
        self.write()  # a line that the follower has yet to see
        self.rotations += 1
        return self.path.with_name(f"agent.ndjson.{self.rotations}")

    def rename(self):
        old = self.path.rename(self._rotated())
        self.path.touch()
        self.look()
        self.write(old)  # the writer has not reopened yet
        self.look()

    def copy_and_truncate(self):
        shutil.copy(self.path, self._rotated())
        self.path.write_text("")

    def copy_look_and_truncate(self):
        shutil.copy(self.path, self._rotated())
        self.look()
        self.path.write_text("")

    def truncate(self):
        self.look()
        self.path.write_text("")


@settings(max_examples=60)
@given(
    pattern=st.sampled_from(["*.ndjson", "agent.*"]),
    steps=st.lists(
        st.sampled_from(["write", "look", "rename", "copy_and_truncate", "copy_look_and_truncate", "truncate"])
    ),
)
def test_every_event_is_read_once_and_in_order_however_the_file_is_rotated(tmp_path_factory, pattern, steps):
    log = Log(tmp_path_factory.mktemp("logs"), pattern)
    for step in [*steps, "look"]:
        getattr(log, step)()
    assert log.read == list(range(log.written))


@pytest.fixture
def followed(timeline, tmp_path):
    keys = "mode: recover\noutcome: [{file: /out.md}]\nrecovery: {false_success: {nudge: Not done}}"
    t = timeline(keys, "sources: {native: {files: ['*.ndjson']}}")

    def write(content):
        with (tmp_path / "agent.ndjson").open("ab") as file:
            file.write(content)
        cursors = t.do(lambda engine: engine.store.key_values.read("cursors.native"))
        t.look(t.adapters["native"], t.adapters["native"].poll(cursors, t.now))

    return t, write


def test_bad_and_half_written_lines_and_a_restart_cost_no_good_event(followed, capsys):
    t, write = followed
    usage = b'{"run": "r1", "kind": "usage", "cost_usd": 1}\r\n'
    write(b"\xef\xbb\xbf" + usage + b'{"private words\n{"run": "r1", "kind": "private"}\n\n' + usage + usage[:20])
    assert t.read(queries.status)["skipped"] == {"native": 2}
    assert "private" not in str(capsys.readouterr())
    t.restart()
    write(usage[20:])
    assert t.view()["totals"]["cost_usd"] == 3


def test_a_run_in_a_file_has_no_route_for_a_nudge(followed):
    t, write = followed
    write(b'{"run": "r1", "kind": "claim", "task": "job"}\n')
    assert (t.state(), t.trail("decision")) == ("false_success", ["no_route"])


def test_the_zeros_that_a_truncated_writer_leaves_cost_no_event(tmp_path):
    log = Log(tmp_path, "*.ndjson")
    log.path.write_bytes(bytes(5000))
    log.write()
    log.look()
    assert log.read == [0]


def test_a_file_that_comes_back_is_not_read_twice_and_one_that_does_not_is_forgotten(tmp_path):
    (tmp_path / "mount").mkdir()
    log = Log(tmp_path / "mount", "*.ndjson")
    log.write()
    log.look()
    away = log.path.rename(tmp_path / "away")
    log.look(), log.look()
    assert set(log.source.poll(log.cursors, 8 * 86400).cursors.items()) == {(*log.cursors, None)}
    shutil.copy(away, log.path)
    log.write()
    log.look()
    assert log.read == [0, 1]
