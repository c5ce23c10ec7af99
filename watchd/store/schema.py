"""The tables. Times are epoch seconds, and `data` is JSON. A change here needs a migration."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)

metadata = MetaData()
IS_COMPLETE = text("state = 'complete'")  # a query must spell it so to use the index of complete results
_CLOSED = text("closed_at IS NOT NULL")


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def _journal(name: str, *columns: Column[str], data: type[Text | LargeBinary] = Text) -> Table:
    """Rows that are never changed, and are read by run in the order of writing."""
    return Table(
        name,
        metadata,
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("run", Text, nullable=False, index=True),
        Column("at", Double, nullable=False, index=True),
        *columns,
        Column("data", data, nullable=False),
    )


# Small values by name: the hash key, downtime, the pause, silences, and the cursors of sources.
facts = Table(
    "facts",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("data", Text, nullable=False),
)
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("task", Text),
    Column("state", Text, nullable=False),
    Column("closed", Boolean, nullable=False),
    Column("closed_at", Double),
    Column("updated_at", Double, nullable=False),
    Column("data", Text, nullable=False),
    Column("started_at", Double, nullable=False, server_default="0"),
    Column("words", Text),  # of a closed run: what a search finds it by
    Column("version", BigInteger, nullable=False, server_default="0"),  # of `data`: tells a node that its copy is old
    Column("rewound", Double, nullable=False, server_default="0"),  # the clock's steps back that `data` allows for
    # Of an open run: when it is next to be judged, the node that it needs, and the number that shares it out otherwise.
    Column("due", Double),
    Column("node", Text),
    Column("slot", Integer),
    _partial("ix_runs_due", "due", "id", where="due IS NOT NULL"),
    Index("ix_runs_closed", "closed", "id", "task", "state", "started_at"),  # a list's filters need read no row
    Index("ix_runs_search", "closed_at", "task", "state", "words", sqlite_where=_CLOSED, postgresql_where=_CLOSED),
    # Under most locales, PostgreSQL cannot use the key to find an id by its beginning.
    Index("ix_runs_prefix", "id", postgresql_ops={"id": "text_pattern_ops"}),
)
# What is asked about the open runs all together. The rows are small and seldom change.
open_runs = Table(
    "open_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("task", Text),
    Column("state", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("flags", Integer, nullable=False),
    Column("lag", Double),
    Column("node", Text),
    Column("local_to", Text),
    Column("worker", Text),
    Column("processes", Text),
    Column("need", Text),
    Column("words", Text, nullable=False),
    Column("turns", Text, nullable=False),
    Index("ix_open_runs_state", "state", "since"),
    Index("ix_open_runs_task", "task", "state", "flags"),
    _partial("ix_open_runs_flagged", "id", "flags", where="flags > 0"),
    _partial("ix_open_runs_worker", "worker", "flags", where="worker IS NOT NULL"),
    _partial("ix_open_runs_processes", "local_to", "worker", where="processes IS NOT NULL"),
    sqlite_with_rowid=False,
)
# Each run's latest turn in each directory that it has worked in. It outlasts the run's closing.
turns = Table(
    "turns",
    metadata,
    Column("run", Text, primary_key=True),
    Column("directory", Text, primary_key=True),  # a hash, which includes its host
    Column("task", Text, primary_key=True),
    Column("retry_of", Text),
    Column("began_at", Double, nullable=False),
    Column("ended_at", Double, nullable=False, index=True),
    Index("ix_turns_began", "directory", "task", "began_at"),
    Index("ix_turns_ended", "directory", "ended_at", "task"),
    sqlite_with_rowid=False,
)
# Of each task and worker's token, the complete turn that began last. Each node has its own row, so none waits.
completions = Table(
    "completions",
    metadata,
    Column("task", Text, primary_key=True),
    Column("token", Text, primary_key=True),
    Column("node", Text, primary_key=True),
    Column("run", Text, nullable=False),
    Column("retry_of", Text),
    Column("began_at", Double, nullable=False),
)
results = Table(
    "results",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run", Text, nullable=False, index=True),
    Column("task", Text),
    Column("host", Text),
    Column("runtime", Text, nullable=False),
    Column("began_at", Double, nullable=False),
    Column("ended_at", Double, nullable=False, index=True),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("cost_usd", Double),
    Column("actions", Text, nullable=False),  # their kinds, as a JSON list
    Column("recovered", Integer, nullable=False),
    Column("utc_day", Integer, nullable=False, server_default="0"),  # of `ended_at`, counted from 1970
    Column("cost_estimated", Boolean, nullable=False, server_default=false()),
    Column("unpriced_calls", Integer, nullable=False, server_default="0"),
    # All that a report reads: first what it groups by, in that order.
    Index(
        "ix_results_report",
        *("utc_day", "task", "state", "actions", "recovered", "cost_estimated"),
        *("ended_at", "cost_usd", "unpriced_calls"),
    ),
    Index("ix_results_task", "task", "ended_at"),
    Index("ix_results_complete", "task", "ended_at", sqlite_where=IS_COMPLETE, postgresql_where=IS_COMPLETE),
)
# What each task has spent, for `day_usd`. A run of no task counts under "". Each node adds to its own rows.
spending = Table(
    "spending",
    metadata,
    Column("task", Text, primary_key=True),
    Column("minute", Integer, primary_key=True),
    Column("node", Text, primary_key=True),
    Column("usd", Double, nullable=False),
    sqlite_with_rowid=False,
)
seen = Table(
    "seen",
    metadata,
    Column("key", Text, primary_key=True),
    Column("run", Text, nullable=False),
    Column("at", Double, nullable=False, index=True),
    sqlite_with_rowid=False,
)
events = _journal("events")  # a row holds all that one commit brought for one run
packs = _journal("packs", data=LargeBinary)  # older rows of `events`, compressed; `at` is that of the newest
verdicts = _journal("verdicts")
trail = _journal("trail", Column("incident", Text, nullable=False))
incidents = Table(
    "incidents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run", Text, nullable=False, index=True),
    Column("closed", Boolean, nullable=False),
    Column("at", Double, nullable=False, index=True),
    Column("data", Text, nullable=False),
    Column("task", Text),  # the first that its run had while it was open
    Index("ix_incidents_task", "task", "at"),
)
# Its key is the last guard against acting twice: a second action for one incident cannot commit.
actions = Table(
    "actions",
    metadata,
    Column("incident", Text, primary_key=True),
    Column("task", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("good_nudge", Boolean, nullable=False, server_default=false()),  # a nudge that resolved its incident
    Index("ix_actions_task", "task", "at"),
)
approvals = Table(
    "approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("status", Text, nullable=False, index=True),
    Column("at", Double, nullable=False),
    Column("data", Text, nullable=False),
)
# Who changed what. A form carries the latest `seq` that its page knew of, so none may be used twice.
operator_log = Table(
    "operator_log",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("subject", Text, nullable=False),
    Column("run", Text, index=True),
    Column("task", Text),
    Column("data", Text, nullable=False),
    sqlite_autoincrement=True,
)
notices = Table(
    "notices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("status", Text, nullable=False, index=True),  # posted, held (for a digest) or digested
    Column("data", Text, nullable=False),
    Column("incident", Text, index=True),
    Column("number", Integer, nullable=False, server_default="0"),  # its place among the incident's notices
    Column("audience", Text, nullable=False, server_default="all"),
    Column("digest", Text, index=True),  # the one that took it
    Index("ix_notices_owner", "owner", "status", "at"),
)
deliveries = Table(
    "deliveries",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("notice", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("channel", Integer, nullable=False),  # its position in the owner's list
    Column("due", Double, nullable=True),  # null once watchd has given up; the row goes when it is delivered
    Column("tries", Integer, nullable=False),
    Column("error", Text),
    Column("reached", Text),  # what an earlier try did deliver
    Index("ix_deliveries_notice", "notice"),
    Index("ix_deliveries_due", "owner", "channel", "due"),
)
