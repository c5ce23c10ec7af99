"""The pages' queries give the same answers on PostgreSQL."""

import pytest

from tests.daemon.test_overview import (  # noqa: F401
    test_closed_runs_are_searched_a_stretch_at_a_time_and_none_is_missed,
    test_filters_counts_and_pages,
)
from watchd.engine import task_queries


@pytest.fixture
def timeline(timeline, database):
    return lambda: timeline(more=f"database: {database}")


def test_tasks_have_their_results_and_costs(timeline):
    t = timeline()
    for run, task, status in (("a", "job", "ok"), ("b", "job", "error"), ("c", None, "error")):
        t.wait("1s")
        t.send("usage", run, task=task, cost_usd=0.5)
        t.send("end", run, task=task, status=status)
    rows = [
        (it["name"], [state for state, _ in it["strip"]], it["spent"]) for it in t.read(task_queries.rows, 1)["rows"]
    ]
    assert rows == [("job", ["ended", "failed"], 1), (None, ["failed"], 0.5)]
