"""Reads a task's progress, as a number that rises."""

import math

from watchd.core.definitions import CommandProgress, ProgressDefinition
from watchd.probes.commands import CannotRunError, run_probe
from watchd.probes.site import Site

_GIT_SECONDS = 30


async def read_progress(definition: ProgressDefinition, site: Site) -> float:
    if isinstance(definition, CommandProgress):
        return await _from_command(definition, site)
    return await _commits(site)


async def _commits(site: Site) -> float:
    # Without optional locks, a probe cannot make the agent's own git command fail.
    command = ["git", "rev-list", "--count", "--ignore-missing", "HEAD", "--"]
    status, child = await run_probe(command, site.directory(), {"GIT_OPTIONAL_LOCKS": "0"}, _GIT_SECONDS)
    if status:
        raise CannotRunError(f"git says: {child.last_lines(1)}")
    return float(child.stdout)


async def _from_command(definition: CommandProgress, site: Site) -> float:
    """The exit status does not matter: `grep -c` and test runners exit 1 and still print the number."""
    status, child = await site.run(definition.command, definition.timeout)
    try:
        value = float(child.stdout.strip().splitlines()[-1])
    except (IndexError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        said = child.last_lines(1) or "nothing"
        raise CannotRunError(
            f"`{definition.command[0]}` must end with a line that is one number, but exits {status} with {said}"
        )
    return value if definition.direction == "up" else -value
