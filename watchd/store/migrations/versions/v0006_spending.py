"""Adds what each task spends, by the minute. It begins empty, so `day_usd` counts from the upgrade."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "spending",
        sa.Column("task", sa.Text, primary_key=True),
        sa.Column("minute", sa.Integer, primary_key=True),
        sa.Column("usd", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
