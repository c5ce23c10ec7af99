"""Adds when each run started and which task each incident is of, for the lists, and an index of complete results."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("runs", sa.Column("started_at", sa.Double, nullable=False, server_default="0"))
    op.drop_index("ix_runs_closed", "runs")
    db, last = op.get_bind(), ""
    page = sa.text("SELECT id, data FROM runs WHERE id > :last ORDER BY id LIMIT 1000")
    while rows := db.execute(page, {"last": last}).all():
        changed = [{"id": name, "at": json.loads(data)["identity"]["started_at"]} for name, data in rows]
        db.execute(sa.text("UPDATE runs SET started_at = :at WHERE id = :id"), changed)
        last = rows[-1].id
    op.create_index("ix_runs_closed", "runs", ["closed", "id", "task", "state", "started_at"])

    op.add_column("incidents", sa.Column("task", sa.Text))
    op.execute("UPDATE incidents SET task = (SELECT task FROM runs WHERE runs.id = incidents.run)")
    op.create_index("ix_incidents_task", "incidents", ["task", "at"])

    complete = sa.text("state = 'complete'")
    op.create_index(
        "ix_results_complete", "results", ["task", "ended_at"], sqlite_where=complete, postgresql_where=complete
    )
