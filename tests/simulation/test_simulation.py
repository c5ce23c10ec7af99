"""A quick, fixed part of what `make simulate` plays."""

import json
import os
import subprocess
import sys

import pytest

from .guards import CATCHES, GUARDS, first_catch
from .runner import play


@pytest.mark.parametrize("seed", [*range(20), 4324])  # that one crashes before any sign of life is stored
def test_every_promise_holds(seed):
    assert play(seed).failure is None, f"see: python -m tests.simulation --story {seed}"


@pytest.mark.parametrize("guard", GUARDS)
def test_the_recorded_seed_notices_a_broken_guard(guard):
    seed = json.loads(CATCHES.read_text())[guard]
    assert first_catch(guard, [seed]), "search again: python -m tests.simulation --guards"


def test_a_seed_tells_the_same_story_in_another_process():
    command = [sys.executable, "-m", "tests.simulation", "--story", "3"]
    told = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, text=True, check=True)
    assert told.stdout.splitlines() == [*play(3).story, "Every promise held."]
