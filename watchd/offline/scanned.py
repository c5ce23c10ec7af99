"""What the report of a scan keeps of each run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from watchd.offline.findings import Findings
from watchd.offline.projects import names_of, project_of
from watchd.offline.spending import Amount, amount_of
from watchd.privacy.redactor import Redactor
from watchd.runs.record import RunRecord


@dataclass(slots=True)
class ScannedRun:
    id: str
    project: str
    about: str  # its task and labels
    began_at: float
    last_at: float
    state: str
    summary: str
    alerts: tuple[str, ...]  # all that it ever raised
    amount: Amount
    claimed: bool
    unfinished: bool
    findings: Findings

    @property
    def wasted_usd(self) -> float:
        return self.findings.on_loops.usd + self.findings.without_progress.usd


def scanned_runs(
    finished: Iterable[tuple[RunRecord, Mapping[str, Any], Findings]], hasher: Redactor
) -> list[ScannedRun]:
    find_project, runs, in_folders = cache(partial(project_of, hasher=hasher)), [], []
    for run, view, findings in finished:
        who, window = run.identity, view["window"]
        claimed = window["claimed"] or window["idle"]
        scanned = ScannedRun(
            id=run.id,
            project=find_project(who.workdir) if who.workdir else f"({run.task or who.runtime}, no folder)",
            about=" ".join(filter(None, [who.workdir and run.task, *map("=".join, view["labels"].items())])),
            began_at=who.started_at,
            last_at=run.timers.clock,
            state=view["state"],
            summary=view["summary"],
            alerts=tuple(dict.fromkeys(name for each in view["history"] for name in each["alerts"])),
            amount=amount_of(run.cost.totals),
            claimed=claimed,
            unfinished=not (claimed or window["ended"]),
            findings=findings,
        )
        runs.append(scanned)
        if who.workdir:
            in_folders.append(scanned)
    names = names_of({each.project for each in in_folders}, hasher)
    for each in in_folders:
        each.project = names[each.project]
    return runs
