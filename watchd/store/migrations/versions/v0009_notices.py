"""Adds what keeps an incident's notices in order. Runs and incidents gain fields too, each with a default."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_UNSENT = "SELECT id, data FROM notices WHERE status = 'held' OR id IN (SELECT notice FROM deliveries)"


def upgrade() -> None:
    op.add_column("notices", sa.Column("incident", sa.Text))
    op.add_column("notices", sa.Column("number", sa.Integer, nullable=False, server_default="0"))
    op.add_column("notices", sa.Column("audience", sa.Text, nullable=False, server_default="all"))
    op.add_column("notices", sa.Column("digest", sa.Text))
    op.add_column("deliveries", sa.Column("reached", sa.Text))
    op.create_index("ix_notices_incident", "notices", ["incident"])
    op.create_index("ix_notices_digest", "notices", ["digest"])
    op.create_index("ix_deliveries_notice", "deliveries", ["notice"])
    db = op.get_bind()
    rows = [{"id": name, "incident": json.loads(data).get("incident")} for name, data in db.execute(sa.text(_UNSENT))]
    if rows:
        db.execute(sa.text("UPDATE notices SET incident = :incident WHERE id = :id"), rows)
