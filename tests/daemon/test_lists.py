"""The filters and cursors of `/v1/runs` and `/v1/incidents`."""

import time
from contextlib import closing
from functools import partial

import pytest

from tests.live import Live
from tests.timeline import store_runs
from watchd.engine import queries
from watchd.events import Event, Sender
from watchd.runs.incident import Incident
from watchd.runs.lifecycle import run_for
from watchd.store.database import Store
from watchd.store.listing import Filters
from watchd.units import timestamp

NOW = float(int(time.time()))


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{tmp_path}/watchd.db"


def add(store, name, task, at):
    """A run that started then, with an incident of the same name and time."""
    run = run_for(Event(run=name, kind="start"), Sender("native", "1"), at)
    run.identity.task = task
    store_runs(store, [run])
    store.incidents.save([Incident(name, name, at, 0, "stuck", at)])


def run_pages(store, filters):
    after = ""
    while page := store.runs.page(filters, states=(), closed=False, after=after, limit=3):
        yield page
        after = page[-1]


def incident_pages(store, filters):
    after = None
    while page := store.incidents.page(filters, closed=None, after=after, limit=3):
        yield [each.id for each, _ in page]
        after = page[-1][0].opened_at, page[-1][0].id


class TestListsOfAnyDatabase:
    """The integration tests run these on PostgreSQL too."""

    @pytest.fixture
    def store(self, database):
        with closing(Store(database, "a")) as store:
            yield store

    @pytest.mark.parametrize("pages", [run_pages, incident_pages])
    @pytest.mark.parametrize(
        ("filters", "wanted"),
        [
            (Filters(), range(40)),
            (Filters("odd"), range(1, 40, 2)),
            (Filters(since=NOW + 0.2), range(16, 40)),
            (Filters(until=NOW + 0.2), range(16)),
            (Filters("even", NOW + 0.1, NOW + 0.3), range(8, 24, 2)),
            (Filters("none"), []),
        ],
    )
    def test_each_row_comes_once_despite_ties_and_new_rows(self, store, pages, filters, wanted):
        for number in range(40):
            add(store, f"{number * 7 % 40}x{number}", ("even", "odd")[number % 2], NOW + number // 8 / 10)
        found = []
        for turn, page in enumerate(pages(store, filters)):
            found += page
            for start in "09":
                add(store, f"{start}new{turn}", "even", NOW + turn % 6 / 10)
        assert len(found) == len(set(found))
        assert sorted(int(name.partition("x")[2]) for name in found if "x" in name) == list(wanted)

    def test_an_incident_keeps_its_first_task(self, store):
        for task in (None, "first", "second"):
            add(store, "a", task, NOW)
        assert [task for _, task in store.incidents.page(Filters(), closed=None, after=None, limit=5)] == ["first"]


def test_a_cursor_outlives_its_incident(timeline):
    t = timeline()
    for name in ("old", "new"):
        t.send("end", name, status="error")
        t.wait("5s")
    page = partial(t.read, queries.list_incidents, limit=1)
    first = page()
    t.do(lambda engine: engine.store._db.exec_driver_sql("DELETE FROM incidents WHERE run = 'new'"))
    second = page(cursor=first["next"])
    assert ([each["run"] for each in first["incidents"] + second["incidents"]], second["next"]) == (
        ["new", "old"],
        None,
    )


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Runs that started an hour apart, and failed in one commit."""
    live = Live(tmp_path_factory.mktemp("lists"), "tasks: {a: {}, b: {}}")
    try:
        runs = [({"run": f"r{n}", "task": "ab"[n % 2]}, NOW - n * 3600) for n in range(7)]
        events = [
            run | it for run, at in runs for it in ({"kind": "start", "at": at}, {"kind": "end", "status": "error"})
        ]
        live.start().http.post("/v1/events", json=events).raise_for_status()
        yield live
    finally:
        live.close_and_check_log()


def listed(daemon, what, **query):
    found, cursor = [], ""
    while cursor is not None:
        page = daemon.http.get(f"/v1/{what}", params=query | {"limit": 2, "cursor": cursor}).raise_for_status().json()
        found, cursor = found + [each["run"] for each in page[what]], page["next"]
    return sorted(found)


def test_the_routes_filter_and_page(daemon):
    assert listed(daemon, "runs") == listed(daemon, "incidents") == [f"r{n}" for n in range(7)]
    assert listed(daemon, "runs", task="b") == listed(daemon, "incidents", task="b") == ["r1", "r3", "r5"]
    assert listed(daemon, "runs", since=timestamp(NOW - 4 * 3600), until=NOW - 3600) == ["r2", "r3", "r4"]
    assert listed(daemon, "runs", since="150m", task="a") == ["r0", "r2"]
    assert (len(listed(daemon, "incidents", since="1h")), listed(daemon, "incidents", until="1h")) == (7, [])


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("runs?since=lately", "since: "),
        ("incidents?until=nan", "until: "),
        ("runs?since=1h&until=2h", "until"),
        ("incidents?cursor=r1", "cursor: "),
    ],
)
def test_a_bad_filter_is_named(daemon, path, error):
    reply = daemon.http.get(f"/v1/{path}")
    assert reply.status_code == 400 and error in reply.json()["error"]
