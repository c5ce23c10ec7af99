"""Reads files for probes, within limits. These functions block, so they run through `ProbeContext.in_thread`."""

import glob
import hashlib
import io
import itertools
import os
import stat
from pathlib import Path

from watchd.system.commands import CannotRunError
from watchd.tasks.filling import FilledName
from watchd.tasks.probes import FileOutcome
from watchd.units import span
from watchd.worker.probes.content import MAX_BYTES, Body, mismatch
from watchd.worker.probes.context import ProbeContext

TICK_S = 0.01  # file times come from a coarser clock
_MAX_FILES = 20_000


def matching(context: ProbeContext, pattern: str) -> list[Path]:
    """The file of that very name if there is one, such as `[id].tsx`. Otherwise all that the pattern matches."""
    path = context.path(pattern)
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        root = path.anchor if Path(pattern).expanduser().is_absolute() else context.directory()
        names = glob.iglob(str(Path(_for_glob(pattern)).expanduser()), root_dir=root, recursive=True)  # noqa: PTH207 (skips .git)
        paths = [Path(root, name) for name in itertools.islice(names, _MAX_FILES + 1)]
        if len(paths) > _MAX_FILES:
            raise CannotRunError(f"{pattern} matches more than {_MAX_FILES:,} files") from None
        return sorted(each for each in paths if each.is_file())
    return [path]


def _for_glob(name: str) -> str:
    return name.pattern if isinstance(name, FilledName) else name


def open_regular(path: Path) -> io.BufferedReader:
    """Opening a pipe would block for ever, and reading one would take what the agent is waiting for."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise CannotRunError(f"{path.name} is not a regular file")
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


def read(path: Path) -> Body:
    with open_regular(path) as file:
        return Body(file.read(MAX_BYTES + 1))


def digest(path: Path) -> str:
    with open_regular(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_file(predicate: FileOutcome, context: ProbeContext) -> str | None:
    name, paths = predicate.file, matching(context, predicate.file)
    if not paths:
        return f"no file matches {name}" if "*" in _for_glob(name).replace("[*]", "") else f"{name} does not exist"
    passed, faults = 0, []
    for path in paths:
        if fault := _fault(predicate, path, name if path == context.path(name) else path.name, context.since):
            faults.append(fault)
        elif (passed := passed + 1) >= predicate.count:
            return None
    if len(paths) == predicate.count == 1:
        return faults[0]
    return f"{name} has {passed} passing files, expected {predicate.count}" + (f" ({faults[0]})" if faults else "")


def _fault(predicate: FileOutcome, path: Path, name: str, since: float) -> str | None:
    status = path.stat()
    if predicate.fresh and status.st_mtime < since - TICK_S:
        return f"{name} is not from this run: it was last changed {span(since - status.st_mtime)} before it"
    if not (predicate.min_size or predicate.contains or predicate.json_path):
        return None
    if not stat.S_ISREG(status.st_mode):
        return f"{name} is not a regular file"
    if status.st_size < (predicate.min_size or 0):
        return f"{name} has {status.st_size:,} bytes, expected at least {predicate.min_size:,}"
    return mismatch(predicate, read(path), name) if predicate.contains or predicate.json_path else None
