"""The daemon as adapters' routes see it."""

import zlib

from starlette.exceptions import HTTPException
from starlette.requests import Request

from watchd.daemon.service import Daemon
from watchd.web import access

MAX_BODY = 64 * 1024 * 1024


async def read_body(request: Request, limit: int = MAX_BODY) -> bytes:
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
    except zlib.error:
        raise HTTPException(400, f"the body is not valid {encoding}") from None
    if inflate and (not inflate.eof or inflate.unused_data):
        raise HTTPException(400, f"the body is not one whole {encoding} stream")
    return bytes(body)


class HttpIntake:
    def __init__(self, daemon: Daemon) -> None:
        self.adapters, self.accept, self.collect = daemon.adapters, daemon.accept, daemon.collect
        self.report, self.read_body, self.is_local = daemon.watcher.report, read_body, access.is_local
        self.takes_token = access.Access(lambda: daemon.config.settings, daemon.key).takes_token
