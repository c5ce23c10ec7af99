"""Skipping a judgement changes no verdict, notice, probe or action, nor the time of one."""

from collections import Counter
from unittest import mock

import pytest

from watchd.recovery import looks
from watchd.rules.policy import Policy
from watchd.verdicts import ordinary

from .breaks import always
from .runner import play


def test_both_engines_tell_the_same_story_and_one_looks_less_often():
    counts = Counter()
    for seed in range(16):
        outcome = play(seed, "skipping")
        assert outcome.failure is None, f"see: python -m tests.simulation --world skipping --story {seed}"
        counts += outcome.counts
    for kind, most in ("at work", 0.85), ("finished", 0.75):
        assert counts[f"looks at runs {kind} with skipping"] < most * counts[f"looks at runs {kind} without skipping"]


@pytest.mark.parametrize(
    ("owner", "name", "answer", "seed"),
    [
        (ordinary, "_progress_holds", True, 1),
        (ordinary, "_cost_holds", True, 19),
        (ordinary, "_stays_within_its_cap", True, 1),
        (looks, "_keeps_its_verdict", True, 21),
        (ordinary, "_was_at_work", True, 35),
    ],
)
def test_a_wrong_skip_is_noticed(owner, name, answer, seed):
    with always(owner, name, answer):
        assert (play(seed, "skipping").failure or "").startswith("skipping_changes_nothing")


def test_a_skip_that_takes_no_heed_of_the_policy_is_noticed():
    with mock.patch.object(Policy, "steady_at_work", property(lambda _: 1000)):
        assert (play(0, "skipping").failure or "").startswith("skipping_changes_nothing")
