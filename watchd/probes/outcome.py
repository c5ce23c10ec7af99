"""Checks a task's outcome. Each predicate returns what is missing, or None if it passes."""

import asyncio
import shlex
import stat
from collections.abc import Sequence
from typing import Literal

from watchd.core.definitions import CommandOutcome, FileOutcome, Predicate
from watchd.core.units import span
from watchd.probes.commands import CannotRunError
from watchd.probes.site import Site

_TICK_S = 0.01  # file times come from a coarser clock
_CHUNK = 1 << 20


async def check_outcome(
    predicates: Sequence[Predicate], site: Site
) -> tuple[Literal["pass", "fail", "error"], str | None]:
    """One failing predicate is proof enough, even if another cannot run."""
    failures, errors = [], []
    for predicate in predicates:
        try:
            if missing := await _check(predicate, site):
                failures.append(missing)
        except CannotRunError as error:
            errors.append(str(error))
    if failures:
        return "fail", "; ".join(failures)
    return ("error", "; ".join(errors)) if errors else ("pass", None)


async def _check(predicate: Predicate, site: Site) -> str | None:
    if isinstance(predicate, FileOutcome):
        return await asyncio.to_thread(_file, predicate, site)
    return await _command(predicate, site)


def _file(predicate: FileOutcome, site: Site) -> str | None:
    name = predicate.file
    try:
        status = site.path(name).stat()
        if predicate.fresh and status.st_mtime < site.since - _TICK_S:
            return f"{name} is not from this run: it was last changed {span(site.since - status.st_mtime)} before it"
        if predicate.contains is None:
            return None
        if not stat.S_ISREG(status.st_mode):
            return f"{name} is not a regular file"
        return None if _contains(site, name, predicate.contains) else f'{name} does not contain "{predicate.contains}"'
    except (FileNotFoundError, NotADirectoryError):
        return f"{name} does not exist"
    except OSError as error:
        raise CannotRunError(f"{name} cannot be read: {error.strerror}") from None


def _contains(site: Site, name: str, wanted: str) -> bool:
    with site.path(name).open(encoding="utf-8-sig", errors="replace") as file:
        text = ""
        while wanted not in text and (chunk := file.read(_CHUNK)):
            text = text[-len(wanted) :] + chunk
    return wanted in text


async def _command(predicate: CommandOutcome, site: Site) -> str | None:
    status, child = await site.run(predicate.command, predicate.timeout)
    output = child.last_lines()
    return f"`{shlex.join(predicate.command)}` exits {status}{f' ({output})' if output else ''}" if status else None
