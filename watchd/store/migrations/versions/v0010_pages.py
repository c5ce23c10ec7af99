"""Adds what the pages need to find a task's latest results, and to search closed runs."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _words(run: dict[str, Any]) -> str:
    """Without anything that may be a path: only the config tells which of those are private."""
    who, alerts = run["identity"], (run.get("verdict") or {}).get("alerts", [])
    labels = [f"{key}={value}" for key, value in who.get("labels", {}).items() if not {"/", "\\"} & set(value)]
    names = [run["id"], who.get("task"), who.get("host"), who.get("branch"), *labels]
    text = "!" * bool(alerts) + " " + " ".join(filter(None, names)).lower()
    return text.encode(errors="replace")[:1200].decode(errors="ignore")


def upgrade() -> None:
    op.add_column("runs", sa.Column("words", sa.Text))
    db, last = op.get_bind(), ""
    page = sa.text("SELECT id, data FROM runs WHERE closed AND id > :last ORDER BY id LIMIT 1000")
    while rows := db.execute(page, {"last": last}).all():
        changed = [{"id": name, "words": _words(json.loads(data))} for name, data in rows]
        db.execute(sa.text("UPDATE runs SET words = :words WHERE id = :id"), changed)
        last = rows[-1].id
    closed = sa.text("closed_at IS NOT NULL")
    op.drop_index("ix_runs_closed_at", "runs")
    columns = ["closed_at", "task", "state", "words"]
    op.create_index("ix_runs_search", "runs", columns, sqlite_where=closed, postgresql_where=closed)
    op.create_index("ix_results_task", "results", ["task", "ended_at"])
