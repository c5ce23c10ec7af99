"""The daemon as adapters' routes see it."""

import asyncio
import zlib
from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request

from watchd.adapter.jsonlines import MAX_SIZE
from watchd.daemon.service import Daemon
from watchd.errors import UnavailableError
from watchd.web import access

MAX_BODY = MAX_SIZE
# Bytes of other unanswered requests, past which a body is refused. A small one, such as a hook's, gets in for longer.
BUSY, FULL, _SMALL = 16 * 1024 * 1024, 96 * 1024 * 1024, 64 * 1024
UPLOAD_S = 60


async def read_body(request: Request, limit: int = MAX_BODY, on_growth: Callable[[int], None] | None = None) -> bytes:
    too_large = HTTPException(413, f"the body is over the limit of {limit:,} bytes, after decompression")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, "the Content-Encoding must be gzip or deflate")
    inflate = None if encoding == "identity" else zlib.decompressobj(32 + zlib.MAX_WBITS)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += inflate.decompress(chunk, limit + 1 - len(body)) if inflate else chunk
            if len(body) > limit:
                raise too_large
            if on_growth:
                on_growth(len(body))
    except zlib.error:
        raise HTTPException(400, f"the body is not valid {encoding}") from None
    if inflate and (not inflate.eof or inflate.unused_data):
        raise HTTPException(400, f"the body is not one whole {encoding} stream")
    return bytes(body)


class Backlog:
    """Bounds the bodies in memory, however many senders there are. Each counts until its request is answered."""

    def __init__(self) -> None:
        self._pending = 0

    async def read_body(self, request: Request) -> bytes:
        own = 0

        def count(size: int) -> None:
            nonlocal own
            self._pending, own = self._pending + size - own, size

        def grow(size: int) -> None:
            # Its own size is left out, so that the largest body has the same chance as any other.
            if size > own and self._pending - own >= (BUSY if size > _SMALL else FULL):
                count(0)
                raise UnavailableError("watchd is overloaded")
            count(size)

        task = asyncio.current_task()  # the server runs each request in a task of its own
        assert task
        task.add_done_callback(lambda _: count(0))
        try:
            async with asyncio.timeout(UPLOAD_S):  # a sender that stalls must not keep the others out
                return await read_body(request, on_growth=grow)
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive within {UPLOAD_S} seconds") from None


class HttpIntake:
    def __init__(self, daemon: Daemon) -> None:
        worker = daemon.worker
        self.adapters, self.accept, self.collect = worker.adapters, worker.accept, worker.collect
        self.report, self.read_body, self.is_local = worker.sources.report, Backlog().read_body, access.is_local
        self.nodes = lambda: daemon.cluster.nodes
        self.takes_token = access.Access(lambda: daemon.config.settings, daemon.key).takes_token
