"""The runs and owners that a hung directory concerns. Its host reports it as an error of the source `DIRECTORIES`."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath

from watchd.orders import DIRECTORIES
from watchd.privacy.redactor import Redactor
from watchd.recovery import notices
from watchd.recovery.response import Notice
from watchd.runs.identity import Catalog, directory_of
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task

_ADVICE = "The runs in it are uncertain, and watchd will not act on them. Check its mount and its server."


def error_for(run: RunRecord, task: Task, errors: Mapping[str, str], hasher: Redactor) -> str | None:
    who = run.identity
    for directory in filter(None, [directory_of(run, task), (who.worktree or who.workdir) if who.local else None]):
        for folder in (path := PurePath(directory), *path.parents):
            if error := errors.get(hasher.name(str(folder))):
                return error
    return None


def notices_for(catalog: Catalog, errors: Mapping[str, str], where: str) -> Iterator[Notice]:
    for folder, error in errors.items():
        tasks = [task for task in catalog.all_tasks if _may_work_in(task, PurePath(folder))]
        title, summary = "a directory does not answer", f"watchd cannot see its runs{where}: {error}."
        yield from notices.to_owners(tasks, "source.unreadable", title, summary, _ADVICE, source=DIRECTORIES)


def _may_work_in(task: Task, folder: PurePath) -> bool:
    """Also if the task names no directory, or the folder's name could not be kept."""
    own = task.workdir or (task.match and task.match.workdir)
    if not (own and folder.is_absolute()):
        return True
    return all(name == wanted or "*" in wanted for name, wanted in zip(folder.parts, own.parts, strict=False))
