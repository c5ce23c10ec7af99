import json

import pytest

from tests.live import eventually
from watchd.system import processes

MAKE = {"command": ["true"], "pin": ["Makefile", "tests"]}


def sh(script, **keys):
    return {"command": ["sh", "-c", script]} | keys


def judge(answer, status=0, **keys):
    return {"judge": ["sh", "-c", f'echo thinking; echo "$0"; exit {status}', json.dumps(answer)]} | keys


def test_a_failing_command_shows_its_status_and_its_last_lines_scrubbed(bench):
    bench.write("check", "echo 2 failed in $PWD/src; echo token=abcdef123456 >&2; exit 3")
    assert bench.check({"command": ["sh", "check"]}) == (
        "fail",
        "`sh check` exits 3 (2 failed in ./src | token=[secret]",
    )


@pytest.mark.parametrize("predicate", [{"command": ["no-such-program"]}, sh("no-such-program"), sh("kill -9 $$")])
def test_a_command_that_gives_no_answer_is_an_error(bench, predicate):
    assert bench.check(predicate)[0] == "error"


def test_one_failure_is_proof_even_if_another_check_cannot_run(bench):
    assert bench.check({"command": ["no-such-program"]}, {"file": "out"}) == ("fail", "out does not exist")


def test_a_command_past_its_time_is_ended_with_its_children(bench):
    status, missing = bench.check(sh("sleep 600 & echo $! > child; wait", timeout="500ms"))
    assert (status, "did not finish" in missing) == ("error", True)
    pid = int((bench.work / "child").read_text())
    assert eventually(lambda: processes.state_of(pid, processes.born(pid)) == "gone")


def test_only_the_end_of_a_flood_is_kept(bench):
    assert bench.progress(**sh("yes | head -c 5000000; printf '\\n4\\n'")) == 4


def test_a_command_gets_its_run_and_none_of_the_daemons_environment(bench, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "hunter22")
    assert bench.check(sh('test -z "$HOOK_SECRET" && test "$WATCHD_RUN" = r1'))[0] == "pass"


def test_progress_is_the_last_line_whatever_the_status(bench):
    assert bench.progress(**sh("echo failing:; echo 3; exit 1", direction="down")) == -3
    assert bench.progress(**sh("echo '{\"done\": 5}'", json="done")) == 5
    assert "must end with a line that is one number" in bench.progress(**sh("echo nan"))


def test_reachable_is_the_exit_status_and_unknown_if_the_command_cannot_run(bench):
    found = [bench.look("reachable", reachable={"command": [name]}).value for name in ("true", "false", "no-such")]
    assert found == [1, 0, None]


@pytest.fixture
def pinned(bench):
    for name in ("Makefile", "tests/test_a.py", "tests/test_b.py"):
        bench.write(name, "as agreed")
    bench.begin()
    bench.pins = bench.look("pins", outcome=[MAKE])
    return bench


@pytest.mark.parametrize(
    ("change", "pin"),
    [
        (lambda bench: bench.write("Makefile", "easier"), "Makefile"),
        (lambda bench: (bench.work / "Makefile").unlink(), "Makefile"),
        (lambda bench: (bench.work / "tests/test_b.py").unlink(), "tests"),
        (lambda bench: bench.write("tests/conftest.py", "skip all"), "tests"),
    ],
)
def test_a_changed_pin_is_an_error_and_the_command_is_not_run(pinned, change, pin):
    change(pinned)
    status, missing = pinned.check(MAKE | {"command": ["touch", "ran"]})
    assert (status, missing.startswith(f"{pin} is pinned"), (pinned.work / "ran").exists()) == ("error", True, False)


def test_a_pin_that_was_put_back_passes(pinned):
    pinned.write("Makefile", "as agreed")
    pinned.write("tests/__pycache__/test_a.pyc", "")
    assert pinned.check(MAKE)[0] == "pass"


def test_a_pin_that_changed_before_watchd_first_looked_is_still_caught(pinned):
    pinned.write("Makefile", "easier")
    pinned.pins = None
    pinned.pins = pinned.look("pins", outcome=[MAKE])
    assert pinned.check(MAKE) == ("error", "Makefile is pinned, and changed during the run")


def test_a_pin_that_changes_under_the_command_is_an_error(pinned):
    assert pinned.check(MAKE | sh("echo > Makefile"))[0] == "error"


@pytest.mark.parametrize(
    ("predicate", "status", "missing"),
    [
        (judge({"pass": True, "confidence": 0.9}), "pass", ""),
        (judge({"pass": False, "confidence": 0.9, "reason": "no sources"}, 1), "fail", "0.9 (no sources)"),
        (judge({"pass": True, "confidence": 0.6}), "error", "pass with confidence 0.6, expected at least 0.8"),
        (judge({"pass": False, "confidence": 0.6}), "error", "fail with confidence 0.6"),
        (judge({"pass": True, "confidence": 0.6}, min_confidence=0.5), "pass", ""),
        (judge({"pass": True, "confidence": 0.9}, 1), "error", "exits 1"),
        (judge({"pass": True, "confidence": 90}), "error", "no answer"),
        (judge({"pass": "no"}), "error", "no answer"),
    ],
)
def test_a_judge_decides_only_when_it_is_confident(bench, predicate, status, missing):
    found = bench.check(predicate)
    assert (found[0], missing in (found[1] or "")) == (status, True)


def test_a_judge_is_not_asked_once_another_check_has_failed(bench):
    assert bench.check({"judge": ["touch", "asked"]}, {"file": "out"})[0] == "fail"
    assert not (bench.work / "asked").exists()


def test_a_rubric_is_versioned_by_its_text(bench):
    predicate = {"judge": ["sh", "-c", 'cat "$WATCHD_RUBRIC"'], "rubric": "rubric.md"}
    checks = []
    for text in (
        '{"pass": true,\n"confidence": 1}',
        '\ufeff{"pass": true,\r\n"confidence": 1}',
        '{"pass": true, "confidence": 0.9}',
    ):
        bench.write("rubric.md", text)
        checks.append(bench.look("outcome", outcome=[predicate]))
    assert checks[0].rubric == checks[1].rubric != checks[2].rubric
    assert [check.confidence for check in checks] == [1, 1, 0.9]
