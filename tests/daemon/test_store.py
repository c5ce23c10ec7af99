import time
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from tests.timeline import store_runs
from watchd.errors import StoreError
from watchd.events import Event, Sender
from watchd.recovery.response import Entry, Notice
from watchd.runs.incident import Approval, Incident, Proposal
from watchd.runs.lifecycle import run_for
from watchd.store.database import Store, read_key, reading
from watchd.store.listing import Filters
from watchd.store.schema import metadata

NOW = time.time()


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{tmp_path}/watchd.db"


def run_named(name):
    return run_for(Event(run=name, kind="start"), Sender("native", "1"), NOW)


class TestAnyDatabase:
    """The integration tests run these on PostgreSQL too."""

    @pytest.fixture
    def store(self, database):
        with closing(Store(database, "a")) as store:
            yield store

    def test_a_new_database_has_the_schema(self, store):
        assert compare_metadata(MigrationContext.configure(store._db), metadata) == []

    def test_a_second_action_for_one_incident_cannot_commit(self, store):
        with store.transaction():
            store.incidents.add_action("i1", "job", 1)
        store.incidents.add_action("i2", "job", 2)
        with pytest.raises(StoreError), store.transaction():
            store.incidents.add_action("i1", "job", 2)
        assert store.incidents.actions_since("job", 0) == 1

    def test_a_database_from_a_newer_watchd_is_refused(self, database):
        with closing(Store(database)) as store, store.transaction():
            store._db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
        with pytest.raises(StoreError, match="newer watchd"):
            Store(database)

    def test_the_same_daemon_twice_is_refused(self, store, database):
        with pytest.raises(StoreError, match=r"another (watchd|node)"):
            Store(database, "a")

    def test_runs_and_events_come_back_as_they_were_saved(self, store, database):
        runs, events = [run_named(name) for name in ("r1", "r2", "r3")], [Event(run="r1", kind="tool", name="é\0")]
        with store.transaction():
            store_runs(store, runs)
            rows = sorted(store.run_rows.read(["r1", "r2"]), key=lambda row: row.run.id)
            rows[0].run, rows[1].run, runs[1].closed, runs[0].progress.gains = runs[0], runs[1], True, 2**40
            store.run_rows.save([(row, row.wake) for row in rows], 2, lambda run: run.id)
            store.runs.add_events(events, {"key": "r1"}, NOW)
        assert store.runs.page(Filters(), states=["starting"], closed=False, after="r1", limit=5) == ["r3"]
        assert store.runs.known(["key", "other"]) == {"key": "r1"}
        assert [row.run for row in store.run_rows.read(["r1", "r9"])] == runs[:1]
        with reading(database) as (_, stored):
            assert runs[1] in stored.updated_since(0) and list(stored.events_of("r1")) == [(NOW, events[0])]
        assert read_key(database) == store.key

    def test_a_prefix_is_text(self, store):
        names = ["a%1", "a_1", "a\\1", "a-1", "a1", "A1", "aé", "a😀", "b"]
        with store.transaction():
            store_runs(store, map(run_named, names))
        for prefix in ("a", "A", "a%", "a_", "a\\", "a-", "aé", "%", "_", "c"):
            assert set(store.runs.beginning_with(prefix, limit=20)) == {it for it in names if it.startswith(prefix)}
        assert len(store.runs.beginning_with("a", limit=2)) == 2

    def test_a_name_with_nul_finds_nothing(self, store):
        assert not list(store.run_rows.read(["a\0b"])) and store.incidents.approval("\0") is None
        assert store.runs.page(Filters("\0"), states=["\0"], closed=False, after="\0", limit=5) == []

    def test_facts_are_replaced_and_deleted(self, store):
        store.key_values.write("cursors.native", {"one": 1, "two": 2})
        store.key_values.write("cursors.native", {"one": [3], "two": None})
        assert store.key_values.read("cursors.native") == {"one": [3]}

    def test_a_fact_may_be_named_after_any_file(self, store):
        cursors = {"not utf-8 \udcff": 1, 'größe \\ "a"': 2, "a\0b": 3}
        store.key_values.write("cursors.native", cursors)
        assert store.key_values.read("cursors.native") == cursors
        store.key_values.write("cursors.native", dict.fromkeys(cursors))
        assert store.key_values.read("cursors.native") == {}

    def test_incidents_and_approvals_are_found_by_their_latest_state(self, store):
        incident, records = Incident("i1", "r1", NOW, 0, "stuck", NOW), store.incidents
        approval = Approval("a1", "i1", "r1", None, "stuck", Proposal("http", "POST", "f", {}), "", NOW, NOW + 1)
        for incident.closed_at, approval.status in ((None, "pending"), (NOW, "void")):
            records.save([incident])
            records.save_approvals([approval])
            records.add_trail(NOW, [("r1", Entry("i1", "approval", approval.status, ""))])
        assert (records.latest(limit=5, closed=False), records.latest(limit=5, closed=True)) == ([], [incident])
        assert (records.approvals(limit=5, status="pending"), records.approval("a1")) == ([], approval)
        assert [entry["code"] for entry in records.trails("r1")["i1"]] == ["pending", "void"]

    def test_deliveries_that_tell_of_one_incident_are_found_also_through_a_digest(self, store):
        notices = store.notices
        for name, incident in ("first", "i1"), ("other", "i2"), ("of none", None):
            notices.add(Notice("run.stuck", "ops", {"incident": incident}, name, NOW), channels=1)
        notices.hold([Notice("run.failed", "ops", {"incident": "i1"}, "held", NOW)])
        assert notices.has_held("ops") and [each.id for each in notices.take_held("ops", "digest")] == ["held"]
        notices.add(Notice("digest", "ops", {}, "digest", NOW), channels=1)
        first, other, of_none, digest = notices.posted_before("ops", 0, NOW + 1)
        assert [notices.first_before(each) for each in (first, other, of_none, digest)] == [None, None, None, first]
        assert [notices.has_followers([each]) for each in (first, other, of_none)] == [True, False, False]
        notices.put_off_followers([first], "HTTP 500", NOW + 5)
        assert [each.due - NOW for each in notices.posted_before("ops", 0, NOW + 1)] == [0, 0, 0, 5]

    def test_a_failed_delivery_waits_behind_the_next(self, store):
        notices = store.notices
        for name in ("first", "second"):
            notices.add(Notice("run.stuck", "ops", {}, name, NOW), channels=1)
        notices.failed([notices.first_due("ops", 0)], "HTTP 500", NOW + 1, None)
        second = notices.first_due("ops", 0)
        assert second.notice.id == "second"
        notices.remove([second])
        assert notices.first_due("ops", 0).tries == 1
        assert [(each["retrying"], each["error"]) for each in notices.undelivered(0)] == [(1, "HTTP 500")]


def test_a_file_that_is_no_database_is_named_and_left_alone(database, tmp_path):
    (tmp_path / "watchd.db").write_text("my notes " * 100)
    with pytest.raises(StoreError, match=r"watchd\.db is damaged"):
        Store(database)
    assert (tmp_path / "watchd.db").read_text() == "my notes " * 100
