"""Adds an index for the beginning of a run's id, and marks the database as holding workers and their runs.

New fields have defaults, so nothing is rewritten. An older watchd would take a worker's runs for those of its own host.
"""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_index("ix_runs_prefix", "runs", ["id"], postgresql_ops={"id": "text_pattern_ops"})
