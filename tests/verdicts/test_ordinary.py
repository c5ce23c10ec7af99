"""When a run is judged, and when it need not be. tests/simulation/test_skipping.py shows that nobody can tell."""

import pytest

from tests.simulation.breaks import instead
from tests.timeline import Timeline
from watchd.engine import queries
from watchd.events import WRAPPED, Event
from watchd.recovery import incidents
from watchd.rules.changing import names_read
from watchd.verdicts.ordinary import verdict_holds


@pytest.fixture
def looks():
    """The times at which the engine has responded to a run."""
    times = []
    with instead(incidents, "respond", lambda respond, response: times.append(response.now) or respond(response)):
        yield times


def work(timeline, steps, **fields):
    for _ in range(steps):
        timeline.wait(1)
        timeline.send("tool", name="edit", args=str(timeline.now), result="ok", **fields)
        timeline.send("usage", input_tokens=10, cost_usd=0.01, **fields)


def with_rule(folder, when):
    rule = f'{{when: "{when}", state: uncertain, reason: own}}'
    (folder / "own.yaml").write_text(f"{{name: own, version: 1, extends: default, rules: [{rule}]}}")
    return Timeline(folder, "policy: own.yaml")


@pytest.mark.parametrize("task", ["", "cap: {run_usd: 5, duration: 1h}", "progress: {git: commits}\nbudget_usd: 5"])
def test_ordinary_steps_are_not_judged_and_yet_are_shown(tmp_path, looks, task):
    work(timeline := Timeline(tmp_path, task), 1)
    looks.clear()
    work(timeline, 20)
    assert looks == []
    (listed,) = timeline.read(queries.list_runs, limit=5)["runs"]
    (row,) = timeline.read(queries.open_runs)["runs"]
    assert listed["window"]["tool_calls"] == row["window"]["model_calls"] == 21


@pytest.mark.parametrize(("task", "fields"), [("cap: {day_usd: 5}", {}), ("", {"retry_of": "r0"})])
def test_a_run_that_concerns_others_is_judged_at_each_step(tmp_path, looks, task, fields):
    work(Timeline(tmp_path, task), 10, **fields)
    assert len(looks) == 20


def test_a_rule_that_reads_a_count_holds_at_the_very_step(tmp_path):
    work(timeline := with_rule(tmp_path, "tool_calls > 5"), 5)
    assert timeline.told() == []
    work(timeline, 1)
    assert timeline.told() == ["run.uncertain"]


def test_a_rule_that_cannot_fire_costs_no_judgement(tmp_path, looks):
    work(timeline := with_rule(tmp_path, "finished && tool_calls > 5"), 1)
    looks.clear()
    work(timeline, 10)
    assert looks == []


@pytest.mark.parametrize(
    ("expression", "is_read"),
    [
        ("age_s < window_s", False),
        ("idle || (age_s>=window_s && missed)", False),
        ("age_s < window_s || age_s < 5", True),
        ("2 * age_s < window_s", True),
        ("age_s < window_s / 2", True),
        ("1 + // (\n age_s < window_s", True),
    ],
)
def test_only_a_whole_comparison_is_one_that_is_watched(expression, is_read):
    assert ("age_s" in names_read(expression)) is is_read


@pytest.mark.parametrize(
    ("task", "seconds"),
    [
        ("window: 30s\nstartup: 0s", 29),
        ("heartbeat: 20s", 20),
        ("startup: 15s", 14),
        ("expire: 40s", 40),
        ("cap: {duration: 50s}", 49),
        ("reachable: {command: [ping]}\nevery: 10s", 9),
    ],
)
def test_a_run_is_judged_if_a_timer_ends_before_its_next_look(tmp_path, task, seconds):
    work(timeline := Timeline(tmp_path, task), 2)
    run, catalog, now = timeline.engine.find("r1"), timeline.engine.catalog, timeline.now
    answers = [verdict_holds(run, catalog, now, now + ahead) for ahead in (0, seconds, seconds + 1)]
    assert answers == [False, True, False]


def test_a_finished_run_is_left_alone_until_it_expires(tmp_path, looks):
    timeline = Timeline(tmp_path, "every: 5s\nexpire: 2m")
    timeline.send("end")
    ended_at = timeline.now
    looks.clear()
    timeline.wait("100s")
    assert timeline.read(queries.list_runs, limit=5)["runs"][0]["window"]["contact_age_s"] == 100
    timeline.wait("30s")
    assert (looks, timeline.view()["closed"]) == ([ended_at + 120], True)


def test_an_incident_that_waits_for_a_person_is_looked_at_for_its_reminders(tmp_path, looks):
    timeline = Timeline(tmp_path, "every: 5s\nremind: 1m")
    timeline.send("end", status="error")
    ended_at = timeline.now
    timeline.wait("130s")
    assert timeline.told() == ["run.failed", "incident.reminder", "incident.reminder"]
    assert sorted({at - ended_at for at in looks}) == [0, 5, 60, 65, 120, 125]  # one more after each change


def test_a_command_that_goes_on_after_a_claim_still_meets_its_cap(tmp_path):
    timeline = Timeline(tmp_path, "every: 5s\ncap: {duration: 20s}")
    timeline.ingest([Event(run="r1", kind="start", task="job", route={WRAPPED: "command"})])
    timeline.send("claim")
    timeline.wait("20s")
    assert timeline.told() == ["cap.reached"]


def test_an_action_that_awaits_approval_still_notices_the_brake(tmp_path):
    timeline = Timeline(tmp_path, "every: 5s\nmode: recover\nrecovery: {failed: {command: [fix]}}", "brake: {runs: 2}")
    for run in ("r1", "r2"):
        timeline.send("end", run, status="error")
        timeline.wait("20s")
    assert timeline.trail("decision")[-2:] == ["needs_approval", "braked"]
