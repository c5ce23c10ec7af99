"""Asks whether an agent answers."""

from watchd.system.commands import CannotRunError
from watchd.tasks.probes import CommandReachable, Reachable
from watchd.worker.probes import http
from watchd.worker.probes.context import ProbeContext


async def is_reachable(definition: Reachable, context: ProbeContext) -> bool:
    if isinstance(definition, CommandReachable):
        status, _ = await context.run(definition.command, definition.timeout)
        return status == 0
    try:
        status = (await http.get(definition, context, limit=1)).status
    except CannotRunError:
        return False
    if status in (401, 403, 407, 429):  # something answers, but will not say whether the agent does
        raise CannotRunError(f"the probe was refused with {status}")
    return status < 400
