"""Pins: files that a check relies on, so that a run cannot pass by changing them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from watchd.privacy.redactor import version_of
from watchd.system.commands import CannotRunError
from watchd.worker.probes import files
from watchd.worker.probes.context import ProbeContext


async def read_pins(pins: Sequence[str], context: ProbeContext) -> dict[str, str]:
    """The digests of those that still stand as they did before the run."""
    digests = {}
    for pin in pins:
        with contextlib.suppress(CannotRunError):  # the check itself will say what is wrong
            digest, touched = await _look(pin, context)
            if not touched:
                digests[pin] = digest
    return digests


async def require_unchanged(pins: Sequence[str], context: ProbeContext) -> None:
    for pin in pins:
        digest, touched = await _look(pin, context)
        if digest != context.pins[pin] if pin in context.pins else touched:
            raise CannotRunError(f"{pin} is pinned, and changed during the run")


async def _look(pin: str, context: ProbeContext) -> tuple[str, bool]:
    """Its digest, and whether any of its files was written since the run began."""

    def look() -> tuple[str, bool]:
        here = replace(context, workdir=context.command_directory())  # a pin lies where its command runs
        found = files.matching(here, f"{pin}/**/*" if here.path(pin).is_dir() else pin)
        paths = [path for path in found if "__pycache__" not in path.parts]  # running the tests writes those
        if not paths:
            raise CannotRunError(f"{pin} is pinned, but does not exist")
        digest = version_of({_name(path, here): files.digest(path) for path in paths})
        return digest, any(path.stat().st_ctime > context.started_at for path in paths)  # ctime cannot be set

    return await context.in_thread(pin, look)


def _name(path: Path, context: ProbeContext) -> str:
    """A worktree's copy of a file has the name of the original, so that an unchanged copy has the same digest."""
    first, now = context.first_directory, context.directory()
    return str(first / path.relative_to(now) if first and path.is_relative_to(now) else path)
