"""Which project a recorded run worked in, and a short name for it that no other project has."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from watchd.adapter import jsonlines
from watchd.privacy.redactor import Redactor
from watchd.runs.names import folder_of

_SEPARATOR = re.compile(r"[/\\]")
# As in `shop/.agent/worktrees/fix` and `shop/.worktrees/fix`. Most have been deleted by the time of a scan.
_WORKTREE = re.compile(r"(.+?)[/\\]\.(?:[^/\\]+[/\\])?worktrees[/\\][^/\\]+(.*)")
_GIT_WORKTREE = re.compile(r"gitdir: (.+?)(?:/\.git)?/worktrees/[^/]+")
_HIDDEN = "(hidden)"
_DEPTH = 4  # folders in a name


def project_of(workdir: str, hasher: Redactor) -> str:
    """The top of its repository, if that is on this host. A worktree belongs to its repository."""
    if found := _repository_of(workdir, hasher):
        return found
    if not (match := _WORKTREE.match(workdir)):
        return workdir.rstrip("/\\") or workdir
    above, inside = match.groups()
    if folder_of(above, hasher) == "~":  # there, the worktree's folder has the repository's name
        return f"{above}/worktrees/{_SEPARATOR.split(inside)[1]}" if inside else workdir
    return _repository_of(above, hasher) or above


def _repository_of(workdir: str, hasher: Redactor) -> str | None:
    """A repository of a home's dotfiles does not make one project of all that is in the home."""
    start = Path(workdir)
    with contextlib.suppress(OSError, ValueError):
        for folder in (start, *start.parents) if start.is_absolute() and start.is_dir() else ():
            if folder == Path.home() or folder_of(str(folder), hasher) == "~":
                break
            if (git := folder / ".git").is_file():
                link = _GIT_WORKTREE.fullmatch(os.fsdecode(jsonlines.read_bytes(git)).strip())
                return os.path.normpath(folder / link[1]) if link else str(folder)
            if git.is_dir():
                return str(folder)
    return None


def names_of(projects: Iterable[str], hasher: Redactor) -> dict[str, str]:
    """The folder's name, with as many of the folders above it as it takes to tell it from the others."""
    folders = {project: _folders(project, hasher) for project in sorted(projects)}
    names = {project: its[0] for project, its in folders.items()}
    for depth in range(2, _DEPTH + 1):
        counts = Counter(names.values())
        names |= {it: "/".join(reversed(folders[it][:depth])) for it, name in names.items() if counts[name] > 1}
    seen: Counter[str] = Counter()
    for project, name in names.items():
        seen[name] += 1
        names[project] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def _folders(path: str, hasher: Redactor) -> list[str]:
    """From the last upwards, as far as a home. Those that are private are hidden."""
    found: list[str] = []
    while _SEPARATOR.sub("", path) and len(found) < _DEPTH and "~" not in found:
        found.append(folder_of(path, hasher) or _HIDDEN)
        path = path[: max(0, path.rfind("/"), path.rfind("\\"))]
    return found or ["/"]
