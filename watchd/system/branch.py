"""Which git branch a directory is on. It reads `HEAD` itself, which is quick and runs nothing of the repository's."""

import os
import re
import stat
from pathlib import Path

_MAX_BYTES = 4096
# No branch begins with a dot. A repository that keeps its refs in a reftable has `.invalid` here.
_ON_A_BRANCH = re.compile(r"ref:\s*refs/heads/([^\0- .][^\0- ]*)")


def branch_of(directory: str | Path) -> str | None:
    """None outside a repository, on a detached HEAD, and where that cannot be read."""
    try:
        start = Path(directory)
        for folder in (start, *start.parents) if start.is_dir() else ():
            if (head := _head(folder / ".git")) is not None:
                found = _ON_A_BRANCH.fullmatch(head)
                return found[1] if found else None
    except (OSError, ValueError):
        return None
    return None


def _head(git: Path) -> str | None:
    """None if no repository begins here."""
    if git.is_file():  # in a worktree or a submodule, it names the real folder
        return _read(git.parent / _read(git).removeprefix("gitdir: ") / "HEAD")
    return _read(git / "HEAD") if (git / "HEAD").exists() else None


def _read(path: Path) -> str:
    """Opening a pipe or a device could block, or take what someone else is waiting for."""
    if not stat.S_ISREG(path.stat().st_mode):
        return ""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        content = file.read(_MAX_BYTES + 1)
    return os.fsdecode(content.strip()) if len(content) <= _MAX_BYTES else ""
