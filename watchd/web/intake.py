"""The daemon, or a worker, as adapters' routes see it."""

import asyncio
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from starlette.exceptions import HTTPException
from starlette.requests import Request

from watchd.adapter import Intake
from watchd.adapter.jsonlines import MAX_SIZE
from watchd.config.load import Config
from watchd.errors import UnavailableError
from watchd.web import access
from watchd.wire import RunStatus
from watchd.worker.worker import Worker

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY = MAX_SIZE
SMALL_BODY = 65536  # for a request that holds no evidence
# Bytes of other unanswered requests, past which a body is refused. A small one, such as a hook's, gets in for longer.
BUSY, FULL, _SMALL = 16 * 1024 * 1024, 96 * 1024 * 1024, 64 * 1024
UPLOAD_S = 60

_MAX_STREAMS = 1000
# A zstd frame says how much memory to set aside for it, which must not be more than a body may take.
_ZSTD_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: MAX_BODY.bit_length() - 1}
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(("gzip", "deflate", "zlib"), lambda: zlib.decompressobj(32 + zlib.MAX_WBITS)),
    "zstd": lambda: zstd.ZstdDecompressor(options=_ZSTD_WINDOW),
}


class _Decompressor:
    """Both formats allow several streams in a row."""

    def __init__(self, encoding: str) -> None:
        if encoding not in _DECOMPRESSORS:
            raise HTTPException(415, f"the Content-Encoding must be one of {', '.join(_DECOMPRESSORS)}")
        self._encoding, self._stream, self._streams = encoding, _DECOMPRESSORS[encoding](), 1

    def read(self, chunk: bytes, most: int) -> bytearray:
        output = bytearray()
        while chunk and len(output) < most:
            if self._stream.eof:
                self._stream, self._streams = _DECOMPRESSORS[self._encoding](), self._streams + 1
                if self._streams > _MAX_STREAMS:
                    raise HTTPException(400, f"the body is over the limit of {_MAX_STREAMS:,} compressed streams")
            try:
                output += self._stream.decompress(chunk, most - len(output))
            except (zlib.error, zstd.ZstdError) as error:
                raise HTTPException(400, f"the body is not valid {self._encoding}: {error}") from None
            chunk = self._stream.unused_data
        return output

    def finish(self) -> None:
        if not self._stream.eof:
            raise HTTPException(400, f"the body is not a whole {self._encoding} stream")


async def read_body(request: Request, limit: int = MAX_BODY, on_growth: Callable[[int], None] | None = None) -> bytes:
    too_large = HTTPException(413, f"the body is over the limit of {limit:,} bytes, after decompression")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    encoding = request.headers.get("content-encoding", "identity").lower()
    decompressor = None if encoding == "identity" else _Decompressor(encoding)
    body = bytearray()
    async for chunk in request.stream():
        body += decompressor.read(chunk, limit + 1 - len(body)) if decompressor else chunk
        if len(body) > limit:
            raise too_large
        if on_growth:
            on_growth(len(body))
    if decompressor:
        decompressor.finish()
    return bytes(body)


class Bodies:
    """Bounds the bodies in memory, however many senders there are. Each counts until its request is answered."""

    def __init__(self) -> None:
        self._pending = 0

    async def read_body(self, request: Request, limit: int = MAX_BODY) -> bytes:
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
                return await read_body(request, limit, on_growth=grow)
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive within {UPLOAD_S} seconds") from None


class Host(Protocol):
    """What takes agents' evidence: the daemon, a worker that dials out, or the engine inside `watchd run`."""

    config: Config
    key: bytes
    worker: Worker

    @property
    def nodes(self) -> Sequence[str]: ...
    @property
    def trouble(self) -> str | None:
        """Why runs are not being judged."""

    def running(self, intake: Intake) -> AbstractAsyncContextManager[None]: ...
    async def status(self, run: str) -> RunStatus | None: ...


class HttpIntake:
    def __init__(self, host: Host) -> None:
        worker, self.bodies = host.worker, Bodies()
        self.access = access.Access(lambda: host.config.settings, host.key)
        self.adapters, self.accept, self.collect = worker.adapters, worker.accept, worker.collect
        self.report, self.read_body, self.is_local = worker.sources.report, self.bodies.read_body, access.is_local
        self.nodes, self.takes_token = lambda: host.nodes, self.access.takes_token
