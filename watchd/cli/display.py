"""Runs on a terminal. What agents and users wrote is shown as text, never as markup or escapes."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from watchd.privacy.scrub import printable
from watchd.tasks.recovery import FAILING
from watchd.units import dollars, parse_time, span
from watchd.views import BY_ATTENTION

STYLES = dict.fromkeys(FAILING, "bold red") | {"uncertain": "yellow", "waiting": "yellow", "complete": "green"}
STYLES |= {"working": "cyan", "starting": "cyan", "ended": "dim"}


def console() -> Console:
    """A pipe gets whole lines."""
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 400)


def text(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)


def state(name: str) -> Text:
    return text(name, STYLES.get(name, ""))


def why(verdict: Mapping[str, Any]) -> Text:
    return text(verdict["summary"] + (f" Alerts: {', '.join(verdict['alerts'])}." if verdict["alerts"] else ""))


def grid(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold")
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def show(table: Table) -> None:
    out = console()
    with out.capture() as captured:
        out.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_runs(runs: Iterable[Mapping[str, Any]], now: float | None) -> None:
    """With no time given, the runs are recorded ones, shown with their start."""
    table = grid("STATE", "RUN", "TASK", "FOR" if now else "STARTED", "COST", "WHY")
    for column in (0, 3, 4):
        table.columns[column].no_wrap = True
    for run in sorted(runs, key=lambda each: (BY_ATTENTION.index(each["state"]), each["started_at"])):
        when = span(now - parse_time(run["state_since"])) if now else run["started_at"][:16].replace("T", " ")
        raised = run["alerts"] if now else dict.fromkeys(name for each in run["history"] for name in each["alerts"])
        reason = why({"summary": run["summary"], "alerts": raised})
        cost = "-" if run["totals"]["cost_usd"] is None else dollars(run["totals"]["cost_usd"])
        table.add_row(state(run["state"]), text(run["run"]), text(run["task"] or "-"), when, cost, reason)
    show(table)
