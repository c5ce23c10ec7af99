"""Brings a database's tables up to date. Alembic is slow to import, so this is imported only when it is needed."""

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection

from watchd.errors import NewerFormatError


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
