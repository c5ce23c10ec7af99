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
from watchd.notify.http_replies import refusal
from watchd.recovery.response import Notice
from watchd.system import mqttclient
from watchd.system.certificates import certificate_trouble
from watchd.system.httpclient import Http, NoReplyError
from watchd.units import span, timestamp

_SECONDS = 15  # for one request
_APPRISE_S = 300  # for all the requests to an address's targets


async def send(channel: Channel, notice: Notice, http: Http, reached: str | None = None) -> None:
    """`reached` is that of the latest error for this notice that had one."""
    if isinstance(channel, WebhookChannel):
        await _to_webhook(channel, notice, http, time.time())
    elif isinstance(channel, AppriseChannel):
        await _to_apprise(channel, notice, reached)
    else:
        await _to_mqtt(channel, notice)


def _as_json(notice: Notice) -> bytes:
    data = {"id": notice.id, "type": notice.type, "timestamp": timestamp(notice.at), "data": notice.data}
    return json.dumps(data).encode()


async def _to_webhook(channel: WebhookChannel, notice: Notice, http: Http, now: float) -> None:
    """As Standard Webhooks lays down."""
    if mistake := channel.mistake():
        raise UndeliveredError(mistake, final=True, needs_setup=True)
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
        raise refusal(reply.status, reply.headers, now)


async def _to_apprise(channel: AppriseChannel, notice: Notice, reached: str | None) -> None:
    # A thread of its own: in a shared pool, a few dead services would hold up probes and other channels.
    pool = ThreadPoolExecutor(1)
    sending = asyncio.get_running_loop().run_in_executor(pool, _ask_apprise, channel.apprise, notice, reached)
    try:
        if failure := await asyncio.wait_for(sending, _APPRISE_S):
            raise failure
    except TimeoutError:  # the thread cannot be stopped, so it may yet deliver
        raise UndeliveredError(f"not done after {span(_APPRISE_S)}; it may still arrive", final=True) from None
    finally:
        pool.shutdown(wait=False)


def _ask_apprise(url: str, notice: Notice, reached: str | None) -> UndeliveredError | None:
    from watchd.notify.apprise_sender import send_through_apprise  # slow to import, so not on the event loop

    return send_through_apprise(url, notice, reached, _SECONDS)


async def _to_mqtt(channel: MqttChannel, notice: Notice) -> None:
    """The webhook's JSON, at least once."""
    import aiomqtt

    from watchd.system.mqtt_connection import RefusedError

    topic = channel.topic or unquote(urlsplit(channel.mqtt).path[1:]) or "watchd/notices"
    try:
        async with mqttclient.connect(channel.mqtt, ca_file=channel.ca_file) as client:
            await client.publish(topic, _as_json(notice), qos=1)
    except RefusedError as error:
        fix = ": let the channel's login publish to its topic" if error.is_about_rights else ""
        raise UndeliveredError(f"{error}{fix}", refused=not fix, needs_setup=bool(fix)) from None
    except (aiomqtt.MqttError, OSError) as error:
        fault = certificate_trouble(error)
        raise UndeliveredError(fault or str(error), needs_setup=bool(fault)) from None
