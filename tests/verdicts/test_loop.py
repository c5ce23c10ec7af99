import pytest

from watchd.privacy.redactor import Redactor
from watchd.runs.loop import Loop, LoopThresholds


def first_flag(steps, **thresholds):
    """Steps are (name, args, result, ok)."""
    loop, limits = Loop(), LoopThresholds(**thresholds)
    for number, step in enumerate(steps, 1):
        loop.add(*step, limits)
        if loop.rule:
            return number, loop.rule, loop.step
    return None


def rounds(*makers):
    return [make(str(n)) for n in range(100) for make in makers]


def edit(n):
    return "edit", n, "ok", True


@pytest.mark.parametrize(
    ("steps", "flag"),
    [
        (rounds(lambda n: ("get", "a", "b", True)), (8, "repeats", "get")),
        (rounds(lambda n: ("get", "a", "b", True), lambda n: ("put", "c", "d", True)), (9, "repeats", "get")),
        (rounds(lambda n: ("login", n, "denied", False)), (8, "repeats", "login")),
        (rounds(edit, lambda n: ("test", "all", "1 failed", False)), (20, "same_error", "test")),
        (rounds(lambda n: ("run", n, n, False)), (12, "failures", "run")),
    ],
)
def test_each_kind_of_loop_is_named(steps, flag):
    assert first_flag(steps) == flag


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(rounds(edit), id="a batch whose every result is ok"),
        pytest.param(rounds(lambda n: ("next", "page", n, True)), id="one call with new results"),
        pytest.param(rounds(edit, lambda n: ("test", "all", "passed", True)), id="the same test after each edit"),
        pytest.param(rounds(edit, lambda n: ("test", "all", n, False)), id="failures that change"),
        pytest.param(rounds(lambda n: ("tool", None, None, False)), id="hidden content"),
    ],
)
def test_healthy_work_is_not_flagged(steps):
    assert first_flag(steps) is None


def test_the_policy_sets_the_thresholds():
    assert first_flag(rounds(lambda n: ("get", "a", "b", True)), repeats=2)[0] == 3


def test_the_flag_goes_once_the_run_has_moved_on_and_memory_is_bounded():
    loop, limits = Loop(), LoopThresholds()
    for step in [("test", "all", "failed", False)] * 100 + rounds(edit)[:10]:
        loop.add(*step, limits)
    assert (loop.rule, loop.step) == (None, None)
    assert max(map(len, (loop.calls, loop.steps, loop.errors, loop.recent))) == limits.memory


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("1 failed in {}.52s", True),
        ("real {}m1.204s", True),
        ("2026-12-25T10:00:0{}Z denied", True),
        ('{{"duration_ms": {}}}', True),
        ("denied, request_id: req_a{}b", True),
        ("killed pid 10{}", True),
        ("/tmp/tmpab{}cdefg/x not found", True),
        ("{} failed in 1.52s", False),
        ("copied {} rows", False),
    ],
)
def test_only_the_volatile_parts_of_a_result_are_ignored(text, same):
    hasher = Redactor(b"key")
    assert (hasher.result(text.format(1)) == hasher.result(text.format(2))) == same
