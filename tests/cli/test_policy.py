import json
from importlib.resources import files

import pytest

from watchd.config.policies import load_policy

SHIPPED = [
    each.name.removesuffix(".yaml") for each in files("watchd.policies").iterdir() if each.name.endswith(".yaml")
]
BUSY = "rules: [{when: 'tool_calls > 3', state: uncertain, reason: busy, before: progress}]"
CASES = """
cases:
  - name: busy
    timeline:
      - {send: tool, name: edit, args: "{n}", every: 1s, times: 4}
      - {expect: uncertain, reason: busy}
    notices: [run.uncertain]
"""


@pytest.fixture
def mine(tmp_path):
    def write(keys="", cases=CASES, base="default"):
        (tmp_path / "mine.yaml").write_text(f"name: mine\nversion: 1\nextends: {base}\n{keys}")
        (tmp_path / "mine.cases.yaml").write_text(cases)
        return str(tmp_path / "mine.yaml")

    return write


@pytest.mark.parametrize("name", [name for name in SHIPPED if not name.endswith(".cases")])
def test_each_shipped_policy_passes_its_cases(cli, name):
    result = cli("policy", "test", name)
    assert result.exit_code == 0, result.output


def test_a_case_passes_with_its_rule_and_says_what_differed_without_it(cli, mine):
    assert cli("policy", "test", mine(BUSY)).exit_code == 0
    result = cli("policy", "test", mine())
    assert result.exit_code == 1
    assert "step 2, at 4s: expected uncertain (busy), got working (progress)" in result.stdout
    assert "expected the notices [run.uncertain], got []" in result.stdout


def test_with_no_name_the_configs_policies_are_tested(cli, mine, tmp_path):
    mine(BUSY)
    (tmp_path / "watchd.yaml").write_text("{version: 1, defaults: {policy: mine.yaml}}")
    assert json.loads(cli("policy", "test", "--json").stdout)["passed"]


def test_an_extension_places_replaces_and_keeps_the_rest(mine):
    rules = """
rules:
  - {when: "false", state: stuck, reason: first}
  - {when: "false", state: stuck, reason: placed, before: progress}
  - {when: "false", state: ended, reason: idle}
alerts: [{when: "false", alert: repeating}]
loop: {repeats: 3}
"""
    policy, base = load_policy(mine(rules)), load_policy("default")
    reasons = [rule.reason for rule in policy.rules]
    assert (reasons[0], reasons[reasons.index("placed") + 1]) == ("first", "progress")
    assert [each for each in reasons if each not in ("first", "placed")] == [rule.reason for rule in base.rules]
    assert [rule.when for rule in policy.rules + policy.alerts].count("false") == 4
    assert (len(policy.alerts), policy.loop.repeats, policy.loop.memory) == (len(base.alerts), 3, base.loop.memory)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"keys": BUSY.replace("progress", "progres")}, "mine.yaml:4: rules[0].before: no rule has the reason"),
        ({"keys": "loop: {repeats: 11}"}, "`repeats` cannot be more than `recent`"),
        ({"keys": "alerts: [{when: 'true', alert: a, summary: '${HOME}'}]"}, "cannot hold ${...}"),
        ({"base": "Default"}, "mine.yaml:3: extends: there is no policy `Default`"),
        ({"base": "mine.yaml"}, "extend each other without end"),
        ({"cases": CASES.replace("expect: uncertain", "expect: unsure")}, "mine.cases.yaml:6:"),
        ({"cases": "cases: [{name: empty, timeline: [{send: start}]}]"}, "could never fail"),
        ({"cases": "cases: [{name: slip, timeline: [{send: end, ok: false}, {expect: failed}]}]"}, "status: error"),
    ],
)
def test_a_faulty_policy_or_case_is_bad_input(cli, mine, written, message):
    result = cli("policy", "test", mine(**written))
    assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.fixture
def backtest(timeline, cli):
    """Beside an engine that still holds its database: r1 looped, and r2 repeated a step three times."""
    t = timeline("window: 1m")
    t.repeat("90s")
    t.repeat("30s", run="r2")

    def run(*options):
        changes = map(json.loads, cli("policy", "backtest", "--json", *options).stdout.splitlines())
        return [(each["run"], each["becomes"], each["source"]) for each in changes]

    return run


def test_a_backtest_of_the_same_policy_changes_nothing(backtest, cli):
    assert backtest("default") == []
    assert "0 of 2 runs would change" in cli("policy", "backtest").stdout


def test_a_backtest_shows_the_stored_verdicts_that_a_rule_or_a_longer_window_would_change(backtest, mine):
    gentle = mine("rules: [{when: 'progress_delta == 0', state: uncertain, reason: no_progress}]")
    assert backtest(gentle)[0] == ("r1", "uncertain (no_progress) + repeating", "stored verdict")
    assert backtest("--set", "window=10m")[0] == ("r1", "working (progress) + repeating", "stored verdict")


def test_a_backtest_replays_events_for_what_the_stored_windows_cannot_show(backtest, mine):
    assert ("r2", "working (progress) + repeating", "replayed events") in backtest(mine("loop: {repeats: 2}"))
    assert ("r2", "stuck (no_progress)", "replayed events") in backtest("--set", "window=15s")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "windw=5m"], "did you mean `window`?"),
        (["--set", "window=5"], "--set: window: 5 needs a unit"),
        (["--task", "job"], "there is no task `job`"),
        ([], "the database that `watchd serve` writes"),
    ],
)
def test_a_backtest_that_cannot_run_says_why_and_creates_nothing(cli, tmp_path, options, message):
    (tmp_path / "watchd.yaml").write_text("version: 1")
    result = cli("policy", "backtest", *options)
    assert (result.exit_code, message in result.stderr, list(tmp_path.glob("*.db"))) == (2, True, [])
