"""Git probes. They take no lock, write nothing, use no network, and run nothing that the repository's config names."""

import math
from collections.abc import Mapping
from pathlib import Path

from watchd.privacy.redactor import version_of
from watchd.system.commands import CannotRunError, run_probe
from watchd.tasks.probes import GitOutcome
from watchd.units import span
from watchd.worker.probes import files
from watchd.worker.probes.content import MAX_BYTES
from watchd.worker.probes.context import ProbeContext

_SECONDS = 30
_MAX_OUTPUT = 2**20
_ENV = {
    "GIT_OPTIONAL_LOCKS": "0",  # else `status` takes the index lock, and the agent's own command fails
    "GIT_ALLOW_PROTOCOL": "none",  # a partial clone would fetch what it lacks, with a command from its config
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",
}
_SETTINGS = {"core.fsmonitor": "", "core.hooksPath": "/dev/null"}


async def check_git(predicate: GitOutcome, context: ProbeContext) -> str | None:
    if predicate.git == "new_commit":
        return await _no_new_commit(context)
    if predicate.git == "clean":
        changed = await _changed(context)
        named = ", ".join(changed[:3]) + (", …" if len(changed) > 3 else "")
        return f"the working tree has uncommitted changes in {named}, expected none" if changed else None
    if not await count_commits(context):
        return "the repository has no commit to push"
    ahead = int(await _git(context, "rev-list", "--count", "HEAD", "--not", "--remotes", "--"))
    return f"{ahead} commit{'s are' if ahead > 1 else ' is'} not pushed, expected none" if ahead else None


async def count_commits(context: ProbeContext) -> float:
    return float(await _git(context, "rev-list", "--count", "--ignore-missing", "HEAD", "--"))


async def content_digest(context: ProbeContext) -> str:
    """Of the committed tree and each changed file. Saving a file unchanged, or an empty commit, leaves it as it is."""
    tree = await _git(context, "rev-parse", "--quiet", "--verify", "HEAD^{tree}", may_find_nothing=True)
    top, changed = Path((await _git(context, "rev-parse", "--show-toplevel")).rstrip("\n")), await _changed(context)
    return await context.in_thread("a changed file", lambda: version_of([tree, {n: _state(top / n) for n in changed}]))


def _state(path: Path) -> object:
    try:
        status = path.lstat()
        small = path.is_file() and not path.is_symlink() and status.st_size <= MAX_BYTES
        return files.digest(path) if small else [status.st_size, status.st_mtime_ns]
    except (FileNotFoundError, NotADirectoryError):
        return None


async def _no_new_commit(context: ProbeContext) -> str | None:
    head = (await _git(context, "rev-list", "-1", "--timestamp", "--ignore-missing", "HEAD", "--")).split()
    if not head:
        return "the repository has no commit"
    made, name = float(head[0]), head[1]
    if made == math.floor(context.since):  # git keeps whole seconds; the commit's own file knows better
        loose = await _git(context, "rev-parse", "--git-path", f"objects/{name[:2]}/{name[2:]}")
        path = context.directory() / loose.rstrip("\n")
        made = path.stat().st_mtime if path.exists() else made
    if made >= context.since - files.TICK_S:
        return None
    return f"there is no new commit: the latest, {name[:7]}, is from {span(context.since - made)} before this run"


async def _changed(context: ProbeContext) -> list[str]:
    # `status` would pass changed files through the repository's filters, and enter submodules, which have their own.
    keys = await _git(context, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", may_find_nothing=True)
    no_filters = {key: "false" if key.endswith(".required") else "" for key in keys.split("\0") if key}
    options = ["--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty"]
    return [entry[3:] for entry in (await _git(context, "status", *options, settings=no_filters)).split("\0") if entry]


async def _git(
    context: ProbeContext, *arguments: str, settings: Mapping[str, str] | None = None, may_find_nothing: bool = False
) -> str:
    overrides = _SETTINGS | dict(settings or {})
    env = _ENV | {"GIT_CONFIG_COUNT": str(len(overrides))}
    for index, (key, value) in enumerate(overrides.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    status, child = await run_probe(["git", *arguments], context.directory(), env, _SECONDS, keep=_MAX_OUTPUT)
    if status and not (may_find_nothing and status == 1):
        raise CannotRunError(f"git says: {child.last_lines(1)}")
    if len(child.stdout_bytes) >= _MAX_OUTPUT:
        raise CannotRunError(f"`git {arguments[0]}` lists too many files: add generated ones to .gitignore")
    return child.stdout_bytes.decode(errors="surrogateescape")
