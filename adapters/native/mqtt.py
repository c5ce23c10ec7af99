"""Takes events from `<prefix>/events`, and sends nudges to `<prefix>/nudges/<run>`."""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import aiomqtt

from watchd.adapter import Adapter, Event, Intake, Message, toolkit

from .route import nudge_json
from .schema import MAX_EVENTS, read_events

if TYPE_CHECKING:
    from watchd.adapter.toolkit import MqttConnection as Connection

VIA_MQTT = {"via": "mqtt"}
_RECONNECT_S = 1
_FAILING_S = 60
_ECHO_S = 5
_DRAIN_AGAIN_S = 5  # a node that is back takes its session, and must not lose it again before that is known
_CATCH_UP_S = 10  # for agents to reconnect too, before their silence counts again


async def try_broker(url: str, prefix: str, ca_file: Path | None) -> list[str]:
    advice = "Check the broker's address, the credentials and `mqtt_ca_file`"
    try:
        async with toolkit.mqttclient.connect(url, ca_file=ca_file) as client:
            advice = f"Let watchd's login read {prefix}/events/#"
            await client.listen_to(f"{prefix}/events/#")
            if await client.withholds(f"{prefix}/events", _ECHO_S):
                raise aiomqtt.MqttError("the broker took a test message, and did not pass it on")
            return []
    except (aiomqtt.MqttError, OSError) as error:
        return [f"MQTT: {error}. {advice}"]


class Link:
    def __init__(self, adapter: Adapter, url: str, prefix: str, ca_file: Path | None) -> None:
        self._adapter, self._url, self._prefix, self._ca_file = adapter, url, prefix, ca_file
        self._events = f"{prefix}/events/#"
        self._client: Connection | None = None

    @property
    def is_up(self) -> bool:
        return self._client is not None

    async def listen(self, intake: Intake) -> None:
        if not intake.nodes():
            return await self._subscribe(None, self._events, intake)
        # The broker gives each message to one node of the group.
        topic = f"$share/watchd-{self._adapter.hasher.exact('mqtt')}/{self._events}"
        async with asyncio.TaskGroup() as group:
            group.create_task(self._subscribe(intake.nodes()[0], topic, intake))
            draining: dict[str, asyncio.Task[None]] = {}
            while True:
                absent = set(intake.nodes()[1:] if self.is_up else ())
                for node in draining.keys() - absent:
                    draining.pop(node).cancel()
                for node in absent - draining.keys():
                    draining[node] = group.create_task(self._drain(node, topic, intake))
                await asyncio.sleep(_RECONNECT_S / 4)

    def _session_of(self, node: str | None) -> contextlib.AbstractAsyncContextManager[Connection]:
        # A fixed id and a kept session make the broker hold what comes while watchd is away.
        session = self._adapter.hasher.exact(f"mqtt {node}" if node else "mqtt")
        return toolkit.mqttclient.connect(self._url, ca_file=self._ca_file, session=f"watchd-{session}")

    async def _drain(self, node: str, topic: str, intake: Intake) -> None:
        """The broker goes on giving an absent node its share, until its session leaves the group."""
        while True:
            with contextlib.suppress(aiomqtt.MqttError, OSError):  # this node's own session reports a broker's faults
                async with self._session_of(node) as client:
                    await client.unsubscribe(topic)
                    await self._take(client, intake)
            await asyncio.sleep(_DRAIN_AGAIN_S)

    async def _subscribe(self, node: str | None, topic: str, intake: Intake) -> None:
        failed_at = -math.inf
        while True:
            try:
                async with self._session_of(node) as client:
                    await self._serve(client, topic, intake)
            except (aiomqtt.MqttError, OSError) as error:
                # A node's first failure may only mean that its stand-in had the session, so it tries again at once.
                if node is None or time.monotonic() - failed_at < _FAILING_S:
                    await intake.report(self._adapter, f"MQTT: {error}")
                    await asyncio.sleep(_RECONNECT_S)
                failed_at = time.monotonic()

    async def _serve(self, client: Connection, topic: str, intake: Intake) -> None:
        async def caught_up() -> None:
            await asyncio.sleep(_CATCH_UP_S)
            await intake.report(self._adapter, None)

        await client.listen_to(topic)
        self._client, catching_up = client, asyncio.create_task(caught_up())
        try:
            await self._take(client, intake)
        finally:
            self._client = None
            catching_up.cancel()

    async def _take(self, client: Connection, intake: Intake) -> None:
        async for message in client.messages:
            if not message.retain:  # a retained message comes again with every subscription
                await self._store(bytes(message.payload), intake)
            client.acknowledge(message)

    async def _store(self, payload: bytes, intake: Intake) -> None:
        while True:
            # Read again for each try: `accept` changes the events, and must see that they are the same.
            events, skipped = await toolkit.large.parse(payload, self._read)
            local = any(event.host for event in events)  # watchd then checks that it is this host that they name
            with contextlib.suppress(toolkit.UnavailableError):
                await intake.accept(self._adapter, events, local=local, skipped=skipped, followed=True)
                return
            await asyncio.sleep(_RECONNECT_S * (1 + len(payload) / 2**20))

    def _read(self, payload: bytes) -> tuple[list[Event], int]:
        events, skipped = read_events(payload, self._adapter.hasher, "mqtt", MAX_EVENTS)
        runs = dict.fromkeys(event.run for event in events)
        return events + [Event(run=run, kind="start", id="watchd:via-mqtt", route=VIA_MQTT) for run in runs], skipped

    async def push(self, message: Message) -> None:
        topic = f"{self._prefix}/nudges/{quote(message.run, safe='')}"
        try:
            if self._client is None:
                raise aiomqtt.MqttError("not connected")
            await self._client.publish(topic, json.dumps(nudge_json(message)), qos=1)
        except aiomqtt.MqttError as error:
            raise OSError(f"MQTT: {error}") from None
