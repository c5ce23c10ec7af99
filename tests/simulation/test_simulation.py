"""A quick, fixed part of what `make simulate` plays."""

import json
import os
import subprocess
import sys

import pytest

from .guards import CATCHES, GUARDS, first_catch
from .runner import WORLDS, play


@pytest.mark.parametrize("seed", [*range(20), 4324])  # that one crashes before any sign of life is stored
def test_every_promise_holds(seed):
    assert play(seed).failure is None, f"see: python -m tests.simulation --story {seed}"


@pytest.mark.parametrize("world", ["shared", "workers"])
@pytest.mark.parametrize("seed", range(20))
def test_every_promise_holds_in_the_other_worlds(seed, world):
    assert play(seed, world).failure is None, f"see: python -m tests.simulation --world {world} --story {seed}"


@pytest.mark.parametrize("guard", GUARDS)
def test_the_recorded_seed_notices_a_broken_guard(guard):
    seed = json.loads(CATCHES.read_text())[guard]
    assert first_catch(guard, [seed]), "search again: python -m tests.simulation --guards"


@pytest.mark.parametrize("world", WORLDS)
def test_a_seed_tells_the_same_story_in_another_process(world):
    command = [sys.executable, "-m", "tests.simulation", "--world", world, "--story", "3"]
    told = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, text=True, check=True)
    assert told.stdout.splitlines() == [*play(3, world).story, "Every promise held."]
