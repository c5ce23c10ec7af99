"""A run's values in actions, and a task that covers many directories, from the first event to the verdict."""

import json

import pytest

from tests.probes.bench import run_probe
from watchd.orders import Request

SCHEDULE = {"cron": "0 0 1 1 *", "timezone": "Pacific/Honolulu"}  # where the timeline begins on January 14


def task(**keys):
    return "\n".join(f"{key}: {json.dumps(value)}" for key, value in ({"mode": "recover"} | keys).items())


def failing(timeline, command, label="T-1", run="r1", **keys):
    t = timeline(task(recovery={"failed": {"command": command, "reversible": True}}, schedule=SCHEDULE, **keys))
    t.send("start", run=run, labels={"t": label} if label else None, branch="fix/x")
    t.send("end", run=run, status="error")
    t.wait("3s")
    return t


def test_a_command_gets_the_values_as_arguments_and_as_variables(timeline, tmp_path):
    script = 'printf "%s\\n" "$@" $WATCHD_DATE $WATCHD_BRANCH "$WATCHD_LABEL_T" > got'
    command = ["sh", "-c", script, "sh", "{date:%d.%m.}", "{branch}", "{label.t}"]
    t = failing(timeline, command, "* $(id) {run}", workdir=str(tmp_path))
    t.perform(t.orders[0])
    assert (tmp_path / "got").read_text().splitlines() == [
        *("14.01.", "fix/x", "* $(id) {run}"),
        *("2027-01-14", "fix/x", "* $(id) {run}"),
    ]


@pytest.mark.parametrize(
    ("command", "label", "run", "code"),
    [
        (["retry", "{label.t}"], "--help", "r1", "unsafe_argument"),
        (["retry", "out/{label.t}"], "../x", "r1", "unsafe_argument"),
        (["retry", "out/{run}"], "T-1", "../x", "unsafe_argument"),
        (["retry", "{label.t}"], None, "r1", "no_value"),
        (["retry", "{label.t}"], "someone@example.com", "r1", "no_value"),
        (["sh", "-c", "retry out/$WATCHD_LABEL_T"], None, "r1", "no_value"),
    ],
)
def test_an_action_is_refused_if_a_value_is_missing_or_would_not_stay_text(timeline, command, label, run, code):
    t = failing(timeline, command, label, run)
    assert (t.orders, t.trail("decision", run)) == ([], [code])


@pytest.mark.parametrize(
    ("written", "performed"),
    [
        (["sh", "-c", "x {label.t} {date:%Y} {{label.t}} {{print}}"], "x {label.t} {date:%Y} {{label.t}} {print}"),
        (["ssh", "build-1", "{label.t}"], "{label.t}"),
        (["python", "-c", "retry('{run}', '{label.t}')"], "retry('r1', '{label.t}')"),
        (["retry", "{{date}} -{run}"], "{date} -r1"),
    ],
)
def test_an_action_of_the_first_release_means_the_same(timeline, written, performed):
    assert failing(timeline, written).orders[0].work.command[-1] == performed


def test_a_request_takes_values_in_its_path_query_and_body(timeline):
    action = {"http": "http://127.0.0.1:9/{branch}?t={label.t}", "body": {"t": "{label.t}"}}
    t = timeline(task(recovery={"failed": action}))
    t.send("start", labels={"t": "a&b"}, branch="fix/x")
    t.send("end", status="error")
    t.wait("3s")
    t.decide()
    t.wait("3s")
    assert t.orders[0].work.request == Request("POST", "http://127.0.0.1:9/fix%2Fx?t=a%26b", {}, {"t": "a&b"})


@pytest.fixture
def trees(timeline, tmp_path):
    """With real probes."""
    t = timeline(
        task(
            match={"workdir": str(tmp_path / "tree-*")},
            outcome={"file": "{label.t}.md", "fresh": False},
            recovery={"false_success": {"nudge": "For {label.t}: {missing}"}},
        )
    )
    t.result_of = lambda order: run_probe(order, t.config)
    for name in ("tree-1", "tree-2/src", "other"):
        (tmp_path / name).mkdir(parents=True)
    return t


def test_each_run_under_a_pattern_is_checked_in_its_own_directory(trees, tmp_path):
    t = trees
    (tmp_path / "tree-1/T-1.md").touch()
    for run in ("tree-1", "tree-2/src", "other"):
        t.send("start", run=run, task=None, workdir=str(tmp_path / run), labels={"t": "T-1"})
        t.send("claim", run=run, task=None)
    assert [t.state(run) for run in ("tree-1", "tree-2/src")] == ["complete", "false_success"]
    assert t.view("other")["task"] is None


def test_an_agent_cannot_pass_by_changing_its_label(trees, tmp_path):
    t = trees
    (tmp_path / "tree-1/easy.md").touch()
    for label in ("{run}", "easy"):
        t.send("start", workdir=str(tmp_path / "tree-1"), labels={"t": label})
    t.send("claim")
    t.wait("3s", do=t.collect)
    assert (t.state(), t.nudges) == ("false_success", ["For {run}: {run}.md does not exist"])


def test_a_run_without_the_label_is_uncertain_and_is_not_nudged(trees, tmp_path):
    t = trees
    t.send("start", workdir=str(tmp_path / "tree-1"))
    t.send("claim")
    t.wait("3s", do=t.collect)
    assert (t.state(), t.nudges) == ("uncertain", [])
    assert "the run has no value for {label.t}" in t.view()["summary"]


def test_a_run_that_never_started_has_no_directory_under_a_pattern(timeline, tmp_path):
    recovery = {"unreachable": {"command": ["start"], "reversible": True}}
    schedule = {"cron": "1 8 * * *", "grace": "10s"}
    t = timeline(task(match={"workdir": str(tmp_path / "*")}, schedule=schedule, recovery=recovery))
    t.wait("90s")
    assert (t.orders, t.trail("decision", "job@2027-01-15T08:01:00Z")) == ([], ["no_workdir"])
