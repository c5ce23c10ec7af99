"""HTTP probes. They only GET, and follow no redirect, which could take their headers to another host."""

from urllib.parse import urlsplit

from watchd.system.commands import CannotRunError
from watchd.system.httpclient import NoReplyError, Reply
from watchd.tasks.probes import HttpOutcome, HttpProbe, HttpProgress
from watchd.worker.probes.content import MAX_BYTES, Body, mismatch
from watchd.worker.probes.context import ProbeContext

# These answers are about the probe, and say nothing of the agent's work.
_NO_ANSWER = (301, 302, 303, 307, 308, 401, 403, 407, 429)


async def get(probe: HttpProbe, context: ProbeContext, *, limit: int = MAX_BYTES + 1) -> Reply:
    try:
        return await context.http.request("GET", probe.http, seconds=probe.timeout, headers=probe.headers, limit=limit)
    except NoReplyError as error:
        raise CannotRunError(f"{_name(probe)} gave no reply: {error}") from error


async def check_http(predicate: HttpOutcome, context: ProbeContext) -> str | None:
    reply, name = await get(predicate, context), _name(predicate)
    if reply.status == predicate.status or (reply.ok and predicate.status is None):
        return await context.in_thread(name, lambda: mismatch(predicate, Body(reply.body), name))
    observed = f"{name} answers {reply.status}, expected {predicate.status or '2xx'}"
    if reply.status in _NO_ANSWER:
        raise CannotRunError(f"{observed}: check the probe's address and headers")
    return observed


async def read_number(definition: HttpProgress, context: ProbeContext) -> float:
    reply, name = await get(definition, context), _name(definition)
    if not reply.ok:
        raise CannotRunError(f"{name} answers {reply.status}, expected 2xx")
    return await context.in_thread(name, lambda: Body(reply.body).number(definition.json_path, name))


def _name(probe: HttpProbe) -> str:
    """Without the user and the query, where secrets are kept."""
    url = urlsplit(probe.http)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
