import asyncio
import json

import aiomqtt

from tests.integration.mosquitto import Mosquitto


def test_a_notice_arrives_through_a_real_mosquitto(live, tmp_path):
    async def receive(broker, daemon):
        async with asyncio.timeout(30), aiomqtt.Client("127.0.0.1", broker.port) as client:
            await client.subscribe("alerts/#", qos=1)
            daemon.send("end", status="error")
            return await anext(client.messages)

    with Mosquitto(tmp_path) as broker:
        channel = f'{{mqtt: "mqtt://127.0.0.1:{broker.port}", topic: alerts/agents}}'
        message = asyncio.run(receive(broker, live(f"owners: {{ops: [{channel}]}}\ntasks: {{job: {{owner: ops}}}}")))
    notice = json.loads(message.payload)
    assert (str(message.topic), notice["type"], notice["data"]["run"]) == ("alerts/agents", "run.failed", "r1")
