import pytest

from tests.fuzz.rounds import TARGETS, play


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_taken_or_refused(target, tmp_path, monkeypatch):
    """Each target makes its own assertions."""
    monkeypatch.setenv("HOME", str(tmp_path))
    play(target, 0)
