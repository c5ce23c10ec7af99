"""A report as a notice. Its text is short sentences, as most channels cannot keep a table's columns in line."""

from typing import Any

from watchd.reports import wording
from watchd.reports.wording import Figures, counted
from watchd.views import cost_in_brief

_TASKS_IN_TEXT = 10
_FAILURES_IN_TEXT = 3
_TASKS_IN_DATA = 50  # keeps it under the 20 kB that webhook receivers expect
_RESULTS = {"false_success": "false success", "failed": "failed", "unverified": "unverified"}


def notice_data(report: Figures) -> dict[str, Any]:
    tasks, summary = report["tasks"], wording.summary(report["total"])
    amounts = wording.amounts(tasks)[:_TASKS_IN_TEXT]
    lines = list(map(_task_line, tasks, amounts))
    note = wording.unknown_cost(report) if any(cost.endswith("+") for cost, _ in amounts) else None
    if more := len(tasks[_TASKS_IN_TEXT:]):
        lines.append(f"And {counted(more, 'more task')}.")
    failures = [_failure_line(each, report) for each in report["costliest_failures"][:_FAILURES_IN_TEXT]]
    parts = [[summary], lines, failures and ["Costliest failures:", *failures], [note or ""]]
    return {
        "run": None,
        "task": None,
        "title": f"watchd report, {wording.period(report)}",
        "summary": summary,
        "text": "\n\n".join(filter(None, map("\n".join, parts))),
        **{name: report[name] for name in ("since", "until", "timezone", "total")},
        "tasks": tasks[:_TASKS_IN_DATA],
    }


def _task_line(row: Figures, amounts: tuple[str, str]) -> str:
    results = [f"{row['complete']:,} of {row['turns']:,} complete"]
    results += [f"{row[name]:,} {words}" for name, words in _RESULTS.items() if row[name]]
    line = f"{wording.task_name(row['task'])}: {', '.join(results)}."
    if row["actions"]:
        line += f" {counted(row['actions'], 'action')} recovered {row['recovered']:,}."
    return f"{line} Cost {amounts[0]}" + (f", wasted {amounts[1]}." if row["wasted_usd"] else ".")


def _failure_line(failure: Figures, report: Figures) -> str:
    what = f"{wording.task_name(failure['task'])}, run {wording.one_line(failure['run'])}"
    when = wording.local_time(failure["ended_at"], report)
    return f"{what}, {when}, {cost_in_brief(failure)}: {wording.one_line(failure['summary'])}"
