"""`/metrics/tasks`. tests/integration/test_dashboards.py has a real Prometheus read it."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.workers.remote import Remote
from watchd.engine import controls
from watchd.web import task_metrics

TASK = "outcome: [{file: out.md}]\nmode: recover\nrecovery: {false_success: {nudge: Go on.}}\ncap: {day_usd: 50}"


def parsed(text):
    """By the short name and the labels' values, the task's first."""
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {
        (it.name.removeprefix("watchd_task_"), *(it.labels[key] for key in sorted(it.labels, reverse=True))): it.value
        for it in samples
    }
    assert len(values) == len(samples), "Prometheus would drop a series that comes twice"
    return values


def scrape(t):
    return parsed(task_metrics.scrape(t.config.settings.database, t.read(task_metrics.in_memory), t.now + 1).decode())


def not_zero(series):
    return {key: value for key, value in series.items() if value}


@pytest.fixture
def worked(timeline):
    """One turn was recovered, one failed, and one is under way."""
    t = timeline(TASK, "retention: 2d")
    for run, cost in (("recovered", 1), ("failed", 2), ("working", 4)):
        t.send("usage", run, cost_usd=cost)
    t.send("end", "failed", status="error")
    t.send("claim", "recovered")
    t.wait("40s", "1s", lambda: t.collect("recovered"))
    assert scrape(t)["turns_24h", "job", "false_success"] == len(t.nudges) == 1
    t.outcome, t.completed_at = "pass", t.now
    t.send("claim", "recovered")
    t.wait("5s")
    return t


def test_a_turn_counts_once_by_its_latest_result(worked):
    assert not_zero(scrape(worked)) == {
        ("runs", "job", "complete"): 1,
        ("runs", "job", "failed"): 1,
        ("runs", "job", worked.state("working")): 1,
        ("open_incidents", "job"): 1,
        ("turns_24h", "job", "complete"): 1,
        ("turns_24h", "job", "failed"): 1,
        ("actions_24h", "job"): 1,
        ("recovered_24h", "job"): 1,
        ("cost_usd_24h", "job"): 3,
        ("wasted_usd_24h", "job"): 2,
        ("spent_usd_24h", "job"): 7,
        ("cap_usd_24h", "job"): 50,
        ("last_complete_timestamp_seconds", "job"): worked.completed_at,
    }


def test_a_restart_changes_nothing_and_the_last_completion_outlives_its_run(worked):
    before = scrape(worked)
    worked.restart()
    assert scrape(worked) == before
    for run in ("recovered", "failed", "working"):
        worked.do(controls.close_run, run, "oncall")
    worked.restart(down="3d")
    while worked.do(controls.sweep):
        pass
    assert worked.read(lambda engine: engine.find("recovered")) is None
    assert not_zero(scrape(worked)) == {
        ("cap_usd_24h", "job"): 50,
        ("last_complete_timestamp_seconds", "job"): worked.completed_at,
    }


def test_an_unknown_cost_is_not_shown_as_free(timeline):
    t = timeline()
    t.send("end", status="error", task="unheard-of")
    series = scrape(t)
    assert (series["unknown_cost_24h", "(no task)"], series["cost_usd_24h", "job"]) == (1, 0)
    assert not series.keys() & {("cost_usd_24h", "(no task)"), ("wasted_usd_24h", "(no task)"), ("cap_usd_24h", "job")}


def test_workers_tasks_past_the_bound_share_a_label_and_the_sums_stay_right(timeline, monkeypatch):
    monkeypatch.setattr(task_metrics, "MAX_UNLISTED", 2)
    t = timeline()
    worker = Remote(t, "cap: {day_usd: 30}")
    Remote(t, "cap: {day_usd: 25}", host="ci-2")
    worker.reload("cap: {day_usd: 20}", others="abcde")
    for name in "bcde":
        worker.send("start", name, task=name)
        worker.send("usage", name, task=name, cost_usd=1)
        worker.send("end", name, task=name, status="error")
    series = scrape(t)
    wasted = {key[1]: value for key, value in series.items() if key[0] == "wasted_usd_24h"}
    assert wasted == {"job": 0, "b": 1, "c": 1, "(other)": 2, "(no task)": 0}
    assert (series["runs", "(other)", "failed"], series["watchd_tasks_in_other",]) == (2, 3)
    assert series["cap_usd_24h", "job"] == 20


def test_only_the_route_that_takes_a_token_names_a_task(live):
    auth = "auth: {ingest_token: ingest-token, operators: {a: operator-token}, viewers: {b: viewer-token}}"
    daemon = live(f"{auth}\ntasks: {{payroll: {{}}}}", token="operator-token")
    daemon.send("end", task="payroll", status="error")
    daemon.until("failed")
    tokens = ("wrong", "ingest-token", "viewer-token", "operator-token")
    replies = [daemon.http.get("/metrics/tasks", headers={"authorization": f"Bearer {it}"}) for it in tokens]
    assert [(it.status_code, "payroll" in it.text) for it in replies] == [(401, 0), (403, 0), (200, 1), (200, 1)]
    assert replies[0].headers["www-authenticate"] == "Bearer"
    assert parsed(replies[2].text)["turns_24h", "payroll", "failed"] == 1
    assert "payroll" not in daemon.http.get("/metrics").raise_for_status().text
