"""Publishes the webhook's JSON to an MQTT topic, at least once."""

import ssl
from urllib.parse import unquote, urlsplit

from watchd.config.channels import MqttChannel
from watchd.notify.parcel import SECONDS, Parcel, UndeliveredError


async def send(channel: MqttChannel, parcel: Parcel) -> None:
    import aiomqtt

    broker = urlsplit(channel.mqtt)
    tls = broker.scheme == "mqtts"
    client = aiomqtt.Client(
        broker.hostname or "",
        broker.port or (8883 if tls else 1883),
        username=broker.username and unquote(broker.username),
        password=broker.password and unquote(broker.password),
        tls_context=ssl.create_default_context() if tls else None,
        timeout=SECONDS,
    )
    try:
        async with client:
            await client.publish(channel.topic or unquote(broker.path[1:]) or "watchd/notices", parcel.json(), qos=1)
    except aiomqtt.MqttError as error:
        raise UndeliveredError(str(error)) from None
