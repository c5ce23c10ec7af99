"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: Any = sa.Text, *, index: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, index=index)


def _key(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, primary_key=True)


def _seq() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def upgrade() -> None:
    op.create_table("facts", _key("scope"), _key("name"), _required("data"))
    op.create_table(
        "runs",
        _key("id"),
        sa.Column("task", sa.Text),
        _required("state"),
        _required("closed", sa.Boolean),
        sa.Column("closed_at", sa.Double, index=True),
        _required("updated_at", sa.Double),
        _required("data"),
        sa.Index("ix_runs_closed", "closed", "id"),
    )
    op.create_table(
        "seen", _key("key"), _required("run"), _required("at", sa.Double, index=True), sqlite_with_rowid=False
    )
    for name, more in (
        ("events", [_required("data")]),
        ("packs", [_required("data", sa.LargeBinary)]),
        ("verdicts", [_required("data")]),
        ("trail", [_required("incident"), _required("data")]),
    ):
        op.create_table(name, _seq(), _required("run", index=True), _required("at", sa.Double, index=True), *more)
    op.create_table(
        "incidents",
        _key("id"),
        _required("run", index=True),
        _required("closed", sa.Boolean),
        _required("at", sa.Double, index=True),
        _required("data"),
    )
    op.create_table(
        "actions",
        _key("incident"),
        _required("task"),
        _required("at", sa.Double),
        sa.Index("ix_actions_task", "task", "at"),
    )
    op.create_table(
        "approvals", _key("id"), _required("status", index=True), _required("at", sa.Double), _required("data")
    )
    op.create_table(
        "notices",
        _key("id"),
        _required("owner"),
        _required("type"),
        _required("at", sa.Double),
        _required("status", index=True),
        _required("data"),
        sa.Index("ix_notices_owner", "owner", "status", "at"),
    )
    op.create_table(
        "changes", sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False), _required("data")
    )
    op.create_table(
        "deliveries",
        _seq(),
        _required("notice"),
        _required("owner"),
        _required("channel", sa.Integer),
        sa.Column("due", sa.Double),
        _required("tries", sa.Integer),
        sa.Column("error", sa.Text),
        sa.Index("ix_deliveries_due", "owner", "channel", "due"),
    )
