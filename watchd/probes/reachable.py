"""Asks whether an agent answers."""

from watchd.core.definitions import CommandReachable, Reachable
from watchd.httpclient import NoReplyError
from watchd.probes.site import Site


async def is_reachable(definition: Reachable, site: Site) -> bool:
    if isinstance(definition, CommandReachable):
        status, _ = await site.run(definition.command, definition.timeout)
        return status == 0
    try:
        return (await site.http.request("GET", definition.http, seconds=definition.timeout)).status < 400
    except NoReplyError:
        return False
