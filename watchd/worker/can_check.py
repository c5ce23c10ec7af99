"""Whether this host's service would check a run just as `watchd run` itself would. If so, it is the one to judge it."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from watchd.config.load import Config
from watchd.runs import identity, lifecycle
from watchd.runs.record import Identity
from watchd.system import paths
from watchd.system.processes import is_this_host
from watchd.system.threads import HungError
from watchd.tasks.probes import FileOutcome, HttpOutcome
from watchd.tasks.task import Task

ELSEWHERE = "it is on another host"


@dataclass(frozen=True)
class Question:
    task: str
    outcome: str | None = None  # its version
    host: str = ""
    workdir: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    directory: tuple[int, int] | None = None  # the device and inode of the directory in which it would be checked


def inode_of(directory: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError, ValueError):
        status = directory.stat()
        return status.st_dev, status.st_ino
    return None


async def why_not(config: Config, question: Question, *, local: bool) -> str | None:
    if not (local and is_this_host(question.host)):
        return ELSEWHERE
    who = Identity("native", "", 0, local=True, named_task=question.task, workdir=question.workdir, host=question.host)
    who.labels = question.labels
    config.catalog.assign(run := lifecycle.new_run("", who, 0))
    task = config.catalog.task_of(run)
    if run.task is None or task.node not in (None, config.settings.node):
        return "it has no such task for this run"
    if task.outcome_version != question.outcome:
        return "its config gives the task another outcome"
    if (directory := identity.directory_of(run, task)) is None:
        return "the task has no `workdir` or `match.workdir`" if _needs_a_directory(task) else None
    try:
        seen = await paths.call(directory, lambda: inode_of(directory), purpose="inode")
    except HungError:
        return "this directory does not answer"
    return None if seen and seen == question.directory else "it does not see this directory"


def _needs_a_directory(task: Task) -> bool:
    local = [each for each in task.outcome if not isinstance(each, HttpOutcome)]
    return not all(isinstance(each, FileOutcome) and each.file.startswith("/") for each in local)
