"""Sends a notice through whichever kind of channel it is for."""

from watchd.config.channels import AppriseChannel, Channel, WebhookChannel
from watchd.notify import apprise, mqtt, webhook
from watchd.notify.outgoing import OutgoingNotice
from watchd.system.httpclient import Http


async def send(channel: Channel, outgoing: OutgoingNotice, http: Http, now: float) -> None:
    if isinstance(channel, WebhookChannel):
        await webhook.send(channel, outgoing, http, now)
    elif isinstance(channel, AppriseChannel):
        await apprise.send(channel, outgoing)
    else:
        await mqtt.send(channel, outgoing)
