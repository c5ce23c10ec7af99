"""The one rule by which a followed file is read on, or read again."""

import json
import os
from unittest.mock import Mock

import pytest

from watchd.adapter.tail import Tail, is_unchanged

LINES = [b"%04d %s\n" % (number, b"x" * 95) for number in range(40)]


def read(path, position):
    with path.open("rb") as file:
        tail = Tail(file, position)
        return list(tail.lines()), tail.restarted, json.loads(json.dumps(tail.position()))


@pytest.fixture
def followed(tmp_path):
    """A file, and the position after its 30 lines."""
    (path := tmp_path / "log").write_bytes(b"".join(LINES[:30]))
    return path, read(path, None)[2]


def write(path, lines, *, in_place):
    if not in_place:
        path.rename(path.with_suffix(".old"))
    path.write_bytes(b"".join(lines))


@pytest.mark.parametrize("in_place", [True, False])
def test_reading_goes_on_in_any_file_that_holds_what_was_read(followed, in_place):
    path, position = followed
    write(path, LINES, in_place=in_place)
    assert read(path, position)[:2] == (LINES[30:], False)


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize(
    "lines",
    [[], LINES[:29], [LINES[39], *LINES[1:]], [*LINES[:29], *LINES[30:]]],
    ids=["emptied", "shortened", "another start", "another end"],
)
def test_any_other_file_is_read_from_its_start(followed, lines, in_place):
    path, position = followed
    write(path, lines, in_place=in_place)
    assert read(path, position)[:2] == (lines, True)


def test_a_half_written_line_waits_for_its_end(followed):
    path, position = followed
    path.write_bytes(b"".join(LINES[:31])[:-1])
    lines, _, position = read(path, position)
    path.write_bytes(b"".join(LINES[:31]))
    assert (lines, read(path, position)[0]) == ([], [LINES[30]])


def test_one_stat_tells_that_a_file_is_unchanged(followed, monkeypatch):
    path, position = followed
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.open", Mock(side_effect=AssertionError))
        patch.setattr("os.stat", stat := Mock(wraps=os.stat))
        assert is_unchanged(path, position)
    assert stat.call_count == 1
    os.utime(path, (1, 1))
    assert not is_unchanged(path, position)
