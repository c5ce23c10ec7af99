"""Publishes the webhook's JSON to an MQTT topic, at least once."""

from urllib.parse import unquote, urlsplit

from watchd.config.channels import MqttChannel
from watchd.notify.outgoing import UndeliveredError, as_json
from watchd.recovery.response import Notice
from watchd.system.mqttclient import connect


async def send(channel: MqttChannel, notice: Notice) -> None:
    import aiomqtt

    topic = channel.topic or unquote(urlsplit(channel.mqtt).path[1:]) or "watchd/notices"
    try:
        async with connect(channel.mqtt, ca_file=channel.ca_file) as client:
            await client.publish(topic, as_json(notice), qos=1)
    except (aiomqtt.MqttError, OSError) as error:
        raise UndeliveredError(str(error)) from None
