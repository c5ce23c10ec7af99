"""Slack, e-mail, ntfy and the other services that Apprise knows."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from watchd.config.channels import AppriseChannel
from watchd.notify.outgoing import UndeliveredError
from watchd.recovery.response import Notice


async def send(channel: AppriseChannel, notice: Notice) -> None:
    # A thread of its own: in a shared pool, a few dead services would hold up probes and other channels.
    pool = ThreadPoolExecutor(1)
    try:
        delivered = await asyncio.get_running_loop().run_in_executor(pool, _send, channel.apprise, notice)
    finally:
        pool.shutdown(wait=False)
    if not delivered:
        raise UndeliveredError("the service did not accept it: try the address with `apprise -vv -b test`")


def _send(url: str, notice: Notice) -> bool:
    import apprise

    good_news = notice.type == "incident.resolved"
    return bool(
        apprise.Apprise(url).notify(
            title=notice.data["title"],
            body=notice.data["text"],
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=apprise.NotifyType.SUCCESS if good_news else apprise.NotifyType.WARNING,
        )
    )
