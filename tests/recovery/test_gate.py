"""The gate's checks only ask."""

from copy import deepcopy
from unittest import mock

from tests.simulation.runner import play
from watchd.recovery import gate, wording


def test_no_check_changes_the_run_or_leaves_anything_to_be_done():
    consider, refusals = gate.consider, set()

    def ask_every_check_first(response, incident):
        if (candidate := gate.Candidate(response, incident.cause)).definition:
            before = deepcopy({name: value for name, value in vars(response).items() if name not in ("world", "task")})
            refusals.update(code for code, check in gate.CHECKS.items() if check(candidate))
            assert before == {name: getattr(response, name) for name in before}
        consider(response, incident)

    with mock.patch.object(gate, "consider", ask_every_check_first):
        assert [play(seed).failure for seed in range(8)] == [None] * 8
    assert len(refusals) > len(gate.CHECKS) / 2


def test_every_reason_to_refuse_has_its_sentence():
    assert all(wording.decision(code) for code in gate.CHECKS.keys() - {"cannot_render"})  # that one has several
