"""Brings a database's tables up to date. Alembic is slow to import, so this is imported only when it is needed."""

from collections.abc import Callable

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection

from watchd.errors import NewerFormatError
from watchd.store.migrations.versions.v0002_runs_in_parts import in_parts
from watchd.store.migrations.versions.v0003_results import with_basis

# What brings a run's record up to date, by the database's revision.
UPGRADES: dict[tuple[str, ...], list[Callable[[str], str]]] = {
    ("0001",): [in_parts, with_basis],
    ("0002",): [with_basis],
}


def _migrations(db: Connection) -> Config:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "watchd.store:migrations")
    return config


def revisions(db: Connection) -> tuple[str, ...]:
    heads = MigrationContext.configure(db).get_current_heads()
    try:
        ScriptDirectory.from_config(_migrations(db)).get_revisions(heads)
    except CommandError:
        raise NewerFormatError from None
    return heads


def upgrade(db: Connection) -> None:
    if not db.in_transaction():
        db.begin()  # Alembic would commit one that it began itself
    try:
        command.upgrade(_migrations(db), "head")
    except CommandError:
        raise NewerFormatError from None
