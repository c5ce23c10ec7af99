import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from watchd.store.database import Store, StoreError
from watchd.store.schema import metadata


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/watchd.db"


def test_the_migrations_build_the_schema(url):
    with closing(Store(url)) as store:
        assert compare_metadata(MigrationContext.configure(store._db), metadata) == []


def test_a_second_action_for_one_incident_cannot_commit(url):
    with closing(Store(url)) as store:
        with store.transaction():
            store.incidents.add_action("i1", "job", 1)
        with pytest.raises(StoreError), store.transaction():
            store.incidents.add_action("i1", "job", 2)


def test_a_database_from_a_newer_watchd_is_refused(url, tmp_path):
    Store(url).close()
    with closing(sqlite3.connect(tmp_path / "watchd.db")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer watchd"):
        Store(url)


def test_a_file_that_is_no_database_is_named_and_left_alone(url, tmp_path):
    (tmp_path / "watchd.db").write_text("my notes " * 100)
    with pytest.raises(StoreError, match=r"watchd\.db: file is not a database"):
        Store(url)
    assert (tmp_path / "watchd.db").read_text() == "my notes " * 100
