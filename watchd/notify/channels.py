"""Sends one notice through one channel: a webhook, Apprise (Slack, e-mail, ntfy and others) or MQTT."""

import asyncio
import base64
import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote, urlsplit

from watchd.config.channels import AppriseChannel, Channel, MqttChannel, WebhookChannel, signing_key
from watchd.notify.errors import UndeliveredError
from watchd.recovery.response import Notice
from watchd.system.certificates import certificate_trouble
from watchd.system.httpclient import Http, NoReplyError
from watchd.system.mqttclient import connect
from watchd.units import timestamp

_SECONDS = 15  # for one try
_LONGEST_PAUSE_S = 3600


async def send(channel: Channel, notice: Notice, http: Http, reached: str | None = None) -> None:
    """`reached` is that of the latest error for this notice that had one."""
    if isinstance(channel, WebhookChannel):
        await _to_webhook(channel, notice, http, time.time())
    elif isinstance(channel, AppriseChannel):
        await _to_apprise(channel, notice)
    else:
        await _to_mqtt(channel, notice)


def _as_json(notice: Notice) -> bytes:
    data = {"id": notice.id, "type": notice.type, "timestamp": timestamp(notice.at), "data": notice.data}
    return json.dumps(data).encode()


async def _to_webhook(channel: WebhookChannel, notice: Notice, http: Http, now: float) -> None:
    """As Standard Webhooks lays down."""
    body = _as_json(notice)
    headers = {"content-type": "application/json", "webhook-id": notice.id, "webhook-timestamp": str(int(now))}
    if channel.secret:
        digest = hmac.digest(signing_key(channel.secret), f"{notice.id}.{int(now)}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    try:
        reply = await http.request("POST", channel.webhook, seconds=_SECONDS, headers=headers, body=body)
    except NoReplyError as error:
        raise UndeliveredError(str(error), needs_setup=error.needs_setup) from None
    if not reply.ok:
        asked = reply.headers.get("retry-after", "")
        pause = min(float(asked), _LONGEST_PAUSE_S) if asked.isdecimal() else None
        raise UndeliveredError(f"HTTP {reply.status}", gone=reply.status == 410, retry_after=pause)


async def _to_apprise(channel: AppriseChannel, notice: Notice) -> None:
    # A thread of its own: in a shared pool, a few dead services would hold up probes and other channels.
    pool = ThreadPoolExecutor(1)
    try:
        await asyncio.get_running_loop().run_in_executor(pool, _ask_apprise, channel.apprise, notice)
    finally:
        pool.shutdown(wait=False)


def _ask_apprise(url: str, notice: Notice) -> None:
    import apprise

    from watchd.notify.apprise_requests import network_faults

    tones = {"incident.resolved": apprise.NotifyType.SUCCESS, "report": apprise.NotifyType.INFO}
    with network_faults() as faults:
        delivered = apprise.Apprise(url).notify(
            title=notice.data["title"],
            body=notice.data["text"],
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=tones.get(notice.type, apprise.NotifyType.WARNING),
        )
    if not delivered:
        why = faults[-1] if faults else "the service did not accept it: try the address with `apprise -vv -b test`"
        raise UndeliveredError(why, needs_setup=bool(faults))


async def _to_mqtt(channel: MqttChannel, notice: Notice) -> None:
    """The webhook's JSON, at least once."""
    import aiomqtt

    topic = channel.topic or unquote(urlsplit(channel.mqtt).path[1:]) or "watchd/notices"
    try:
        async with connect(channel.mqtt, ca_file=channel.ca_file) as client:
            await client.publish(topic, _as_json(notice), qos=1)
    except (aiomqtt.MqttError, OSError) as error:
        fault = certificate_trouble(error)
        raise UndeliveredError(fault or str(error), needs_setup=bool(fault)) from None
