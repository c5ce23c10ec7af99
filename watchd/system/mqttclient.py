"""An MQTT client from an address such as mqtts://user:password@host:8883."""

from __future__ import annotations

import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from watchd.system import paths

if TYPE_CHECKING:
    from watchd.system.mqtt_connection import Connection

_SECONDS = 15


def broker_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or parts.port == 0:
        raise ValueError("write the broker like mqtt://host:1883 or mqtts://user:password@host")
    return url


def _is_news(record: logging.LogRecord) -> bool:
    """aiomqtt may wait to write to a socket that the broker has just closed. It reports the lost connection itself."""
    return not (record.exc_info and record.exc_info[0] is OSError and ".add_writer(" in record.getMessage())


@asynccontextmanager
async def connect(url: str, *, ca_file: Path | None = None, session: str | None = None) -> AsyncIterator[Connection]:
    """It connects when it is entered. With a `session`, the broker keeps messages for it while it is away."""
    from watchd.system.mqtt_connection import connected

    logging.getLogger("asyncio").addFilter(_is_news)
    broker = urlsplit(url)
    tls = broker.scheme == "mqtts"
    context = await paths.call(ca_file or "/", lambda: ssl.create_default_context(cafile=ca_file)) if tls else None
    async with connected(
        broker.hostname or "",
        broker.port or (8883 if tls else 1883),
        session,
        username=broker.username and unquote(broker.username),
        password=broker.password and unquote(broker.password),
        tls_context=context,
        timeout=_SECONDS,
        keepalive=_SECONDS,
    ) as connection:
        yield connection
