import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watchd.config.document import ConfigError
from watchd.config.policies import load_policy
from watchd.rules.policy import Policy
from watchd.rules.window import Dependency, Window

UP = {"window_s": 600, "reachability": "up", "contact_age_s": 4}
QUIET = {"window_s": 600, "since_progress_s": 640, "progress_delta": 0}
FIVE = {
    "working": Window(**UP, progress_delta=3, since_progress_s=30, tool_calls=8),
    "waiting": Window(**QUIET, reachability="up", contact_age_s=640, dependency=Dependency("approval", "ops")),
    "stuck": Window(**UP | QUIET, tool_calls=19, cost_usd=0.18),
    "unreachable": Window(**QUIET, reachability="down", contact_age_s=640),
    "false_success": Window(**UP, claimed=True, outcome="fail", tool_calls=5),
}
ANY_TOOL_CALL = """
  - {when: "tool_calls > 0", state: working, reason: busy}
  - {when: "true", state: stuck, reason: not_busy}
"""
SILENCE = """
  - {when: "contact_age_s > window_s", state: unreachable, reason: silent}
  - {when: "true", state: working, reason: heard}
"""


@pytest.fixture
def policy(tmp_path):
    def make(rules):
        (tmp_path / "mine.yaml").write_text(f"name: mine\nversion: 1\nrules:{rules}")
        return load_policy("mine.yaml", tmp_path)

    return make


def wrong(policy):
    return [truth for truth, window in FIVE.items() if policy.classify(window).state != truth]


def test_the_default_policy_gets_all_five_windows_right():
    assert wrong(load_policy("default")) == []


def test_any_tool_call_takes_a_loop_and_a_false_done_for_health(policy):
    assert wrong(policy(ANY_TOOL_CALL)) == ["waiting", "stuck", "unreachable", "false_success"]


def test_silence_takes_a_wait_for_an_outage(policy):
    assert wrong(policy(SILENCE)) == ["waiting", "stuck", "false_success"]


@pytest.mark.parametrize("when", ["cost_usd > 2", "1 / tool_calls > 0", "tool_calls", "dependency.kind == 'tool'"])
def test_a_rule_that_cannot_be_evaluated_gives_uncertain(policy, when):
    verdict = policy(f'\n  - {{when: "{when}", state: working, reason: mine}}{SILENCE}').classify(Window(**UP))
    assert (verdict.state, verdict.reasons) == ("uncertain", ["rule_error"])
    assert "`mine`" in verdict.summary


def test_a_field_that_cel_cannot_take_gives_uncertain(policy):
    reading = policy('\n  - {when: "source_error != null", state: working, reason: mine}')
    assert reading.classify(Window(source_error="\ud800")).reasons == ["rule_error"]


@pytest.mark.parametrize("outcome", ["fail", "error", "pending", "undefined"])
def test_no_policy_can_call_a_run_complete_without_a_passing_outcome(policy, outcome):
    trusting = policy('\n  - {when: "claimed", state: complete, reason: said_so}')
    assert trusting.classify(Window(claimed=True, outcome=outcome)).state == "uncertain"


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ('"false && claimd"', "mine.yaml:4: rules[0].when: a window has no field `claimd`: did you mean `claimed`?"),
        ('"dependency.knd == 1"', "did you mean `kind`?"),
        ('"claimed &&"', "mine.yaml:4: rules[0].when:"),
        ("! claimed", "mine.yaml:4: YAML reads a leading ! as a tag"),
    ],
)
def test_a_faulty_rule_is_refused_at_load(policy, when, message):
    with pytest.raises(ConfigError) as refused:
        policy(f"\n  - when: {when}\n    state: stuck\n    reason: mine")
    assert message in str(refused.value)


def test_a_macro_may_have_a_variable_of_its_own(policy):
    rule = "\n  - {when: \"['fail', 'error'].exists(o, o == outcome)\", state: failed, reason: mine}"
    assert policy(rule).classify(Window(outcome="error")).state == "failed"


MIXED = [
    "claimed && outcome == 'fail'",
    "idle && missing.startsWith('a')",  # cannot be evaluated while `missing` is null
    "progress_delta != null && progress_delta / 2 > 0",  # 1 and 1.0 are equal, but give different answers
    "dependency != null && dependency.waited_s > 1",
    "[outcome, 'pass'].all(each, each == 'pass')",
    "finished && cost_usd == null",
    "tool_calls == 1",
    "tool_calls > 0 && idle",  # a flag alone may refute these, or not
    "!(idle || tool_calls == 0)",
    "(tool_calls > 0 ? claimed : idle) && 1 / tool_calls > 0",
    "has(dependency.kind) && claimed",
]
WINDOWS = st.builds(
    Window,
    claimed=st.booleans(),
    idle=st.booleans(),
    outcome=st.sampled_from(["pass", "fail", "pending"]),
    missing=st.sampled_from([None, "a", "b"]),
    progress_delta=st.sampled_from([None, 0, 1, 1.0, 2]),
    dependency=st.sampled_from([None, Dependency("tool"), Dependency("tool", waited_s=2)]),
    cost_usd=st.sampled_from([None, 0.0]),
    tool_calls=st.integers(0, 1),
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.permutations(MIXED), st.lists(WINDOWS, min_size=15, max_size=15))
def test_a_policy_that_has_seen_other_windows_answers_as_if_it_tried_every_rule(conditions, windows):
    rules = [{"when": when, "state": "working", "reason": f"r{index}"} for index, when in enumerate(conditions)]
    alerts = [{"when": MIXED[index], "alert": f"a{index}"} for index in (0, 3)]
    mixed = Policy(name="mixed", version="1", rules=rules, alerts=alerts)
    for window in windows:
        facts, verdict = window.facts(), mixed.classify(window)
        answers = [({True: rule.reason, None: "rule_error"}.get(rule.holds(facts))) for rule in mixed.rules]
        first = next(((reason, number) for number, reason in enumerate(answers, 1) if reason), ("no_rule", len(rules)))
        assert (verdict.reasons[0], verdict.rules_tried) == first
        assert verdict.alerts == [rule.alert for rule in mixed.alerts if rule.holds(facts)]
