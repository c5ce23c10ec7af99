"""The upgrade fills in what the lists filter by."""

import lzma
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, select

from watchd.store import schema
from watchd.store.database import Store
from watchd.store.migrations.run import _migrations


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{tmp_path}/watchd.db"


def load_first_release(database, folder):
    """The release left a SQLite file, so its rows are copied into tables of its format."""
    packed = Path(__file__).parent / "releases/0.1.0/watchd.db.xz"
    (folder / "released.db").write_bytes(lzma.decompress(packed.read_bytes()))
    source = create_engine(f"sqlite:///{folder}/released.db")
    target = create_engine(database.replace("postgresql:", "postgresql+psycopg:"))
    with source.connect() as old, target.begin() as new:
        command.upgrade(_migrations(new), "0001")
        (tables := MetaData()).reflect(old, only=lambda name, _: name not in ("alembic_version", "changes"))
        for table in tables.sorted_tables:
            new.execute(table.insert(), old.execute(table.select()).mappings().all())
    source.dispose()
    target.dispose()


def test_released_runs_get_their_start_and_incidents_their_task(database, tmp_path):
    """The integration tests run this on PostgreSQL too."""
    load_first_release(database, tmp_path)
    with closing(Store(database, "a")) as store:
        runs = {run.id: run for run in store.runs.updated_since(0)}
        starts = store._db.execute(select(schema.runs.c.id, schema.runs.c.started_at)).all()
        tasks = store._db.execute(select(schema.incidents.c.run, schema.incidents.c.task)).all()
    assert dict(starts) == {name: run.identity.started_at for name, run in runs.items()}
    assert [task for _, task in tasks] == [runs[run].task for run, _ in tasks]
    assert {task for _, task in tasks} == {"job"}
