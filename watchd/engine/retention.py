"""Keeps the database from growing without end."""

import asyncio

from watchd.engine.engine import Engine
from watchd.engine.queue import JobQueue

_EVERY_S = 60


def sweep(engine: Engine) -> bool:
    """Whether there is more to do."""
    engine.flush()  # a run that this transaction has reopened must not be taken for a closed one
    return engine.store.retention.sweep(engine.now, engine.config.settings.retention)


async def keep_sweeping(queue: JobQueue) -> None:
    while True:
        if not await queue.insist(sweep):
            await asyncio.sleep(_EVERY_S)
