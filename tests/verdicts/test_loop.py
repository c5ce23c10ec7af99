import json

import pytest
from pydantic import TypeAdapter
from watchd.adapters.native.schema import to_event

from tests.timeline import START
from watchd.config.policies import load_policy
from watchd.privacy.redactor import Redactor
from watchd.rules.summary import is_step_name, step_name
from watchd.rules.window import Window
from watchd.runs.loop import Loop, Step

DEFAULT = load_policy("default").loop
NUDGING = "mode: recover\nrecovery: {repeating: {nudge: true}}"


def first_flag(steps, **thresholds):
    """Steps are (name, args, result, ok)."""
    loop, limits = Loop(), DEFAULT.model_copy(update=thresholds)
    for number, step in enumerate(steps, 1):
        loop.add(Step(*step), None, limits)
        if loop.rule:
            return number, loop.rule, loop.step
    return None


def rounds(*makers):
    return [make(str(n)) for n in range(100) for make in makers]


def edit(n):
    return "edit", n, "ok", True


def spelled(letters):
    """Each letter is a call with its own result, and a capital one fails."""
    return [(each.lower(), "args", each, each.islower()) for each in letters]


@pytest.mark.parametrize(
    ("letters", "tool"),
    [
        pytest.param("xaaaa", "a", id="one call four times"),
        pytest.param("xAAA", "a", id="a failing call three times"),
        pytest.param("xaBaBaB", "b", id="a cycle of two"),
        pytest.param("xabcabcab", "b", id="a cycle of three"),
        pytest.param("abcdecadcb", "c", id="five old steps in any order"),
        pytest.param("axayazawabbbb", "b", id="after another tool's repetitions"),
    ],
)
def test_a_short_loop_is_flagged_at_its_last_step(letters, tool):
    assert first_flag(spelled(letters), repeats=8) == (len(letters), "repeats", tool)


@pytest.mark.parametrize("letters", ["aaabaac", "AAbAAc", "AAa", "ababac", "abcdabcde"])
def test_one_step_less_is_no_loop(letters):
    assert first_flag(spelled(letters)) is None


@pytest.mark.parametrize(
    ("steps", "flag"),
    [
        (rounds(lambda n: ("login", n, "denied", False)), (8, "repeats", "login")),
        (rounds(lambda n: ("next", "page", None, True)), (8, "repeats", "next")),
        (rounds(lambda n: ("edit", None, "ok", True)), (8, "repeats", "edit")),
        (rounds(edit, lambda n: ("test", "all", "1 failed", False)), (20, "same_error", "test")),
        (rounds(lambda n: ("run", n, n, False)), (12, "failures", "run")),
    ],
)
def test_repetition_that_is_not_known_to_be_exact_takes_longer(steps, flag):
    assert first_flag(steps) == flag


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(rounds(edit), id="a batch whose every result is ok"),
        pytest.param(rounds(lambda n: ("next", "page", n, True)), id="one call with new results"),
        pytest.param(rounds(edit, lambda n: ("test", "all", "passed", True)), id="the same test after each edit"),
        pytest.param(rounds(edit, lambda n: ("test", "all", n, False)), id="failures that change"),
        pytest.param(rounds(edit, lambda n: ("test", "all", "1 failed", False))[:18], id="retries after an edit"),
        pytest.param(rounds(lambda n: ("tool", None, None, False)), id="hidden content"),
    ],
)
def test_healthy_work_is_not_flagged(steps):
    assert first_flag(steps) is None


def test_the_policy_sets_the_thresholds():
    assert first_flag(rounds(lambda n: ("get", "a", "b", True)), repeats=2)[0] == 3


@pytest.mark.parametrize(
    ("keys", "step"),
    [
        ("rules: [{when: 'true', state: working, reason: r}]", 8),
        ("extends: default, loop: {repeats: 9}", 10),
        ("extends: default, loop: {repeats: 9, short_loops: true}", 4),
        ("extends: default, loop: {failures: 8}", 4),
    ],
)
def test_short_loops_do_not_overrule_a_policys_own_count(tmp_path, keys, step):
    (tmp_path / "own.yaml").write_text(f"{{name: own, version: 1, {keys}}}")
    thresholds = load_policy("own.yaml", tmp_path).loop.model_dump()
    assert first_flag(spelled("a" * 10), **thresholds) == (step, "repeats", "a")


def test_the_flag_goes_once_the_run_has_moved_on_and_memory_is_bounded():
    loop, limits = Loop(), DEFAULT
    for step in [("test", "all", "failed", False)] * 100 + rounds(edit)[:10]:
        loop.add(Step(*step), None, limits)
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


def take(t, letters, **fields):
    for name, args, result, ok in spelled(letters):
        t.send("tool", name=name, args=args, result=result, ok=ok, **fields)


def was_flagged(t):
    return any("repeating" in entry["alerts"] for entry in t.view()["history"])


def test_a_run_of_ten_steps_in_one_instant_is_nudged_once_and_recovers(timeline):
    t = timeline(NUDGING)
    take(t, "abcddd")
    assert t.nudges == []
    take(t, "d")
    assert t.view()["alerts"] == ["repeating"] and "the same d call" in t.nudges[0]
    take(t, "efg")
    assert (len(t.nudges), t.view()["alerts"], t.told()[-1]) == (1, [], "incident.resolved")


def send_a_passing_loop_in_one_batch(t, at):
    common = {"run": "r1", "task": "job", "kind": "tool", "at": at, "args": "x", "result": "y"}
    t.ingest([to_event(common | {"name": name}, t.hasher) for name in "abcddddefg"])


@pytest.mark.parametrize(("age", "told"), [(0, ["alert.repeating"]), (3600, [])])
def test_a_loop_that_ends_within_its_batch_is_reported_unless_it_is_old(timeline, age, told):
    t = timeline()
    send_a_passing_loop_in_one_batch(t, START - age)
    assert (was_flagged(t), t.view()["alerts"], t.told()) == (bool(told), [], told)


def test_a_loop_that_ends_within_its_batch_is_not_nudged(timeline):
    t = timeline(NUDGING)
    send_a_passing_loop_in_one_batch(t, START)
    assert was_flagged(t) and t.collect() == [] and t.view()["incidents"] == []


def test_a_scan_shows_a_loop_that_began_and_ended_in_one_instant(cli, tmp_path):
    steps = [{"kind": "tool", "name": name, "args": "x", "result": "y"} for name in "abcddddefg"]
    events = [{"run": "r1", "at": START} | each for each in [*steps, {"kind": "end"}]]
    (tmp_path / "run.ndjson").write_text("".join(json.dumps(each) + "\n" for each in events))
    history = json.loads(cli("scan", "--json", "run.ndjson").stdout)["history"]
    assert [entry["alerts"] for entry in history] == [["repeating"], []]


def test_a_message_that_is_sent_again_and_again_is_a_loop(timeline):
    t = timeline()
    for number in range(4):
        t.send("tool", name="send", args="It is ready.", result={"message_id": number})
    assert t.view()["alerts"] == ["repeating"]


@pytest.mark.parametrize("poll", ["a", "A"])
def test_polling_during_a_declared_wait_is_no_loop_when_the_wait_ends(timeline, poll):
    t = timeline(NUDGING)
    t.send("wait", reason="the build")
    take(t, poll * 20)
    t.send("resume")
    take(t, poll)
    assert not was_flagged(t) and t.nudges == []
    take(t, poll * 3)
    assert len(t.nudges) == 1


def test_polls_that_arrive_after_their_wait_has_ended_are_no_loop(timeline):
    t = timeline()
    t.send("wait", at=START - 30)
    t.send("resume", at=START - 10)
    take(t, "a" * 10, at=START - 20)
    assert not was_flagged(t)


def test_looks_with_a_declared_wait_between_them_are_no_short_loop(timeline):
    t = timeline()
    for _ in range(6):
        take(t, "a")
        t.send("wait")
        t.send("resume")
    assert not was_flagged(t)


def test_a_loop_is_seen_although_each_of_its_calls_asks_for_permission(timeline):
    t = timeline()
    for _ in range(4):
        prompt = to_event({"run": "r1", "task": "job", "kind": "wait", "dependency": "approval"}, t.hasher)
        prompt.key = "prompt"
        t.ingest([prompt])
        take(t, "a")
        t.send("resume")
    assert t.view()["alerts"] == ["repeating"]


def test_identical_calls_in_parallel_are_a_loop_only_when_the_batch_comes_again(timeline):
    t = timeline()
    for batch, flagged in (("first", False), ("second", True)):
        for number in range(10):
            t.send("tool_start", call=f"{batch} {number}", name="a", args="args")
        for number in range(10):
            t.send("tool", call=f"{batch} {number}", result="a")
        assert was_flagged(t) == flagged


@pytest.mark.parametrize(("args", "steps"), [("the same", 3), ("guess {}", 8)])
def test_calls_that_begin_one_after_another_are_not_taken_for_parallel(timeline, args, steps):
    t = timeline()
    for number in range(steps):
        t.send("tool_start", call=number, name="login", args=args.format(number))
        t.send("tool", call=number, result="denied", ok=False)
    assert t.view()["alerts"] == ["repeating"]


def test_parallel_subagents_that_take_the_same_steps_are_no_loop(timeline):
    t = timeline(NUDGING)
    for letter in "aBc":
        for agent in range(15):
            take(t, letter, agent=agent)
    assert not was_flagged(t)


def test_subagents_that_only_do_what_earlier_ones_did_make_no_progress(timeline):
    t = timeline("window: 1m")
    t.wait("90s", "10s", lambda: take(t, "ab", agent=t.now))
    assert t.state() == "stuck" and not was_flagged(t)


def test_a_subagents_loop_stands_while_its_siblings_work_and_ends_when_the_main_agent_goes_on(timeline):
    t = timeline()
    for number in range(8):
        take(t, "a", agent="looper")
        for sibling in range(12):
            t.send("tool", agent=sibling, name="read", args=[sibling, number], result="text")
    take(t, "b")
    assert [entry["alerts"] for entry in t.view()["history"]] == [[], ["repeating"], []]


def test_a_subagents_loop_ends_once_only_others_work(timeline):
    t = timeline()
    take(t, "aaaa", agent="first")
    take(t, "bcdefghijk", agent="second")
    assert was_flagged(t) and t.view()["alerts"] == []


def test_a_subagents_memory_survives_a_restart(timeline):
    t = timeline()
    take(t, "aaa", agent="one")
    t.restart()
    take(t, "a", agent="one")
    assert t.view()["alerts"] == ["repeating"]


@pytest.mark.parametrize("steps_each", [1, 60])
def test_hundreds_of_subagents_keep_the_record_small_and_a_loop_among_them_is_seen(steps_each):
    loop = Loop()
    for agent in range(500):
        for number in range(steps_each):
            loop.add(Step("Read", f"{agent:08}{number:08}", "r" * 16), f"agent-{agent:011}", DEFAULT)
    assert loop.rule is None and len(TypeAdapter(Loop).dump_json(loop)) < 45_000
    for _ in range(4):
        loop.add(Step("Read", "a", "b"), "late", DEFAULT)
    assert loop.rule == "repeats"


def test_a_loop_that_was_stored_before_there_were_subagents_goes_on():
    hasher = Redactor(b"key")
    args, result = hasher.exact("post it"), hasher.exact("error E-1")
    stored = {"calls": [f"sh:{args}"] * 8, "steps": [f"!{result}"] * 8, "recent": [None] + ["sh"] * 7}
    stored |= {"errors": [result] * 8, "failures": 8, "streak": 7, "rule": "repeats", "step": "sh"}
    loop = TypeAdapter(Loop).validate_json(json.dumps(stored))
    assert loop.add(Step("sh", hasher.args("post it"), hasher.result("error E-1"), ok=False), None, DEFAULT)
    assert (loop.rule, loop.step, loop.streak) == ("repeats", "sh", 8)


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([("read", "a", "text", True), ("edit", "b", "ok", True)] * 15, "the same cycle of edit and read calls"),
        (spelled("cab" * 10), "the same cycle of a and b and c calls"),
        (spelled("axayazawa" + "b" * 4), "the same b call"),
        (spelled("b" + "a" * 12 + "b" + "a" * 12), "the same a call"),
    ],
)
def test_a_loop_has_one_name_at_each_of_its_steps(steps, name):
    loop, names = Loop(), set()
    for step in steps:
        loop.add(Step(*step), None, DEFAULT)
        names |= {step_name(Window(loop_rule=loop.rule, step=loop.step, cycle=loop.cycle))} if loop.rule else set()
    assert names == {name}


def test_a_worker_takes_a_cycles_name_only_if_it_reported_each_tool():
    name = "the same cycle of edit and read calls"
    assert is_step_name(name, ["read", "sh", "edit"]) and not is_step_name(name, ["read"])
    assert not is_step_name(f"{name}; rm x", ["read", "edit"])


def test_a_nudge_names_the_cycle(timeline):
    t = timeline(NUDGING)
    for name in ["read", "edit"] * 4:
        t.send("tool", name=name, args="a", result=name)
    assert "repeating the same cycle of edit and read calls" in t.nudges[0]
