"""Every HTTP request that watchd makes. No redirect is followed, and no reply is read without a limit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx

from watchd.system.timeouts import timeout

# A proxy set in the environment is for the outside world.
_DIRECT: dict[str, Any] = dict.fromkeys(("all://127.0.0.1", "all://localhost", "all://[::1]"))
_ERRORS = (httpx.HTTPError, httpx.InvalidURL, UnicodeError, TimeoutError)


class NoReplyError(Exception):
    """The message names the cause and never the address, which may hold a secret."""

    def __init__(self, cause: BaseException) -> None:
        self.never_sent = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.InvalidURL)
        timed_out = isinstance(cause, TimeoutError | httpx.TimeoutException)
        refused = isinstance(cause, httpx.ConnectError)
        super().__init__("timed out" if timed_out else f"cannot connect: {cause}" if refused else type(cause).__name__)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Http:
    """For the daemon. Building one is slow, so it keeps one."""

    def __init__(self) -> None:
        self._client = httpx.AsyncClient(mounts=_DIRECT, timeout=None, limits=httpx.Limits(max_connections=None))

    async def request(
        self,
        method: str,
        url: str,
        *,
        seconds: float,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        limit: int = 65536,
    ) -> Reply:
        try:
            async with timeout(seconds), self._client.stream(method, url, headers=headers, content=body) as response:
                received = bytearray()
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) >= limit:
                        break
                return Reply(response.status_code, response.headers, bytes(received[:limit]))
        except _ERRORS as error:
            raise NoReplyError(error) from None

    async def close(self) -> None:
        await self._client.aclose()


def request(method: str, url: str, *, seconds: float, headers: Mapping[str, str], body: bytes | None = None) -> Reply:
    """For commands, which make one request and exit."""
    try:
        with httpx.Client(mounts=_DIRECT, timeout=seconds, verify=url.startswith("https")) as client:
            response = client.request(method, url, headers=headers, content=body)
    except _ERRORS as error:
        raise NoReplyError(error) from None
    return Reply(response.status_code, response.headers, response.content)
