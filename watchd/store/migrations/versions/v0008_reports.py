"""Adds how sure a result's cost is, and the index that reports read, with the day by which it is ordered."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("results", sa.Column("utc_day", sa.Integer, nullable=False, server_default="0"))
    op.add_column("results", sa.Column("cost_estimated", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("results", sa.Column("unpriced_calls", sa.Integer, nullable=False, server_default="0"))
    # SQLite may have been built without floor(), and PostgreSQL's cast rounds.
    whole = "CAST({} AS INTEGER)" if op.get_bind().dialect.name == "sqlite" else "floor({})"
    op.execute(f"UPDATE results SET utc_day = {whole.format('ended_at / 86400')}")
    groups = ["utc_day", "task", "state", "actions", "recovered", "cost_estimated"]
    op.create_index("ix_results_report", "results", [*groups, "ended_at", "cost_usd", "unpriced_calls"])
