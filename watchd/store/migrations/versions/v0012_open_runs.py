"""Lets the database answer for the open runs, which no daemon now holds all of.

Each open run gets a row with what a start needs at once. It is also made due, and judging it writes the rest.
"""

import json
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_INCIDENT, _EXECUTING = 8, 16


def _partial(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def _row(name: str, state: str, run: dict[str, Any]) -> dict[str, Any]:
    who, incident = run["identity"], run.get("handling", {}).get("incident")
    action = (incident or {}).get("action") or {}
    running = [it for it in (action.get("execution"), action.get("undo")) if it and it.get("result") == "running"]
    return {
        "id": name,
        "task": who.get("task"),
        "state": state,
        "since": run.get("verdict_at", 0),
        "flags": _INCIDENT * bool(incident) + _EXECUTING * bool(running),
        "node": (running and running[0].get("node")) or who.get("node"),
        "worker": (who.get("worker") or {}).get("key"),
        "slot": zlib.crc32(name.encode()) >> 1,
    }


def _index_the_open_runs() -> None:
    db, last = op.get_bind(), ""
    page = sa.text("SELECT id, state, data FROM runs WHERE NOT closed AND id > :last ORDER BY id LIMIT 1000")
    insert = sa.text(
        "INSERT INTO open_runs (id, task, state, since, flags, node, worker, words, turns) "
        "VALUES (:id, :task, :state, :since, :flags, :node, :worker, '', '')"
    )
    while found := db.execute(page, {"last": last}).all():
        rows = [_row(name, state, json.loads(data)) for name, state, data in found]
        db.execute(insert, rows)
        db.execute(sa.text("UPDATE runs SET due = 0, node = :node, slot = :slot WHERE id = :id"), rows)
        last = found[-1].id


def _create_open_runs() -> None:
    op.create_table(
        "open_runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("task", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("flags", sa.Integer, nullable=False),
        sa.Column("lag", sa.Double),
        *(sa.Column(name, sa.Text) for name in ("node", "local_to", "worker", "processes", "need")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("words", "turns")),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_open_runs_state", "open_runs", ["state", "since"])
    op.create_index("ix_open_runs_task", "open_runs", ["task", "state", "flags"])
    _partial("ix_open_runs_flagged", "open_runs", ["id", "flags"], "flags > 0")
    _partial("ix_open_runs_worker", "open_runs", ["worker", "flags"], "worker IS NOT NULL")
    _partial("ix_open_runs_processes", "open_runs", ["local_to", "worker"], "processes IS NOT NULL")


def _create_turns() -> None:
    def turn() -> tuple[sa.Column[Any], ...]:
        return sa.Column("retry_of", sa.Text), sa.Column("began_at", sa.Double, nullable=False)

    key = (sa.Column(name, sa.Text, primary_key=True) for name in ("run", "directory", "task"))
    ended_at = sa.Column("ended_at", sa.Double, nullable=False, index=True)
    op.create_table("turns", *key, *turn(), ended_at, sqlite_with_rowid=False)
    op.create_index("ix_turns_began", "turns", ["directory", "task", "began_at"])
    op.create_index("ix_turns_ended", "turns", ["directory", "ended_at", "task"])
    key = (sa.Column(name, sa.Text, primary_key=True) for name in ("task", "token", "node"))
    op.create_table("completions", *key, sa.Column("run", sa.Text, nullable=False), *turn())


def _give_each_node_its_spending() -> None:
    op.execute("CREATE TEMPORARY TABLE earlier_spending AS SELECT * FROM spending")
    op.drop_table("spending")
    op.create_table(
        "spending",
        sa.Column("task", sa.Text, primary_key=True),
        sa.Column("minute", sa.Integer, primary_key=True),
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("usd", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute("INSERT INTO spending SELECT task, minute, '', usd FROM earlier_spending")
    op.drop_table("earlier_spending")


def upgrade() -> None:
    op.add_column("runs", sa.Column("version", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("rewound", sa.Double, nullable=False, server_default="0"))
    for column in (sa.Column("due", sa.Double), sa.Column("node", sa.Text), sa.Column("slot", sa.Integer)):
        op.add_column("runs", column)
    _create_open_runs()
    _index_the_open_runs()
    _partial("ix_runs_due", "runs", ["due", "id"], "due IS NOT NULL")
    _create_turns()
    _give_each_node_its_spending()
    op.drop_table("changes")
