"""Every HTTP request that watchd makes. No redirect is followed, and no reply is read without a limit.

httpx and the certificates take long to load, and most `watchd run`s need neither, so they wait for the first request.
"""

from __future__ import annotations

import asyncio
import os
import ssl
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from watchd.system.certificates import causes, certificate_trouble, tls_context
from watchd.system.proxies import Proxy, ProxySettingError, proxy_for
from watchd.system.timeouts import timeout

if TYPE_CHECKING:
    import httpx

_WANTS_LOGIN = 407


class NoReplyError(Exception):
    """The message names the cause and never the address, which may hold a secret.

    With `needs_setup`, a proxy or a certificate is at fault. The message names the fix, and the server may be well.
    """

    def __init__(self, cause: BaseException, proxy: Proxy | None = None) -> None:
        import httpx

        fault = certificate_trouble(cause) or _proxy_trouble(cause, proxy)
        unsent = httpx.ConnectError | httpx.ConnectTimeout | httpx.InvalidURL | httpx.ProxyError
        self.needs_setup = fault is not None
        self.never_sent = self.needs_setup or isinstance(cause, unsent)
        timed_out = isinstance(cause, TimeoutError | httpx.TimeoutException)
        refused = isinstance(cause, httpx.ConnectError | httpx.ProxyError)
        what = "timed out" if timed_out else f"cannot connect: {cause}" if refused else type(cause).__name__
        super().__init__(fault or (f"{what.rstrip('.')}, through {proxy}" if proxy else what))


def _proxy_trouble(cause: BaseException, proxy: Proxy | None) -> str | None:
    import httpx
    import socksio

    if isinstance(cause, ProxySettingError):
        return str(cause)
    if proxy is None:
        return None
    if isinstance(cause, socksio.ProtocolError):
        return f"{proxy} does not speak SOCKS5: correct its scheme or port"
    if isinstance(cause, httpx.ProxyError):  # it has only words to tell its kinds apart
        said = str(cause).lower()
        if said.startswith(str(_WANTS_LOGIN)) or "password" in said:
            return f"{proxy} wants a valid login: write it as user:password@host, with the password percent-encoded"
        if said.startswith("4") or "not allowed" in said:
            return f"{proxy} does not allow this request: have it allowed there, or list the host in NO_PROXY"
    in_tls = any(isinstance(each, ssl.SSLError) for each in causes(cause))  # which may be with the server
    if isinstance(cause, httpx.ConnectError) and not in_tls:
        return f"{proxy} cannot be reached: correct that variable, or list the host in NO_PROXY"
    return None


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


@dataclass(frozen=True)
class _Route:
    proxy: Proxy | None
    tls: bool

    def options(self) -> dict[str, Any]:
        """For a client of httpx, whose own reading of the environment fails on settings that are common."""
        import httpx

        proxy = self.proxy and httpx.Proxy(
            self.proxy.url, ssl_context=_trust() if self.proxy.url.startswith("https:") else None
        )
        return {"trust_env": False, "proxy": proxy, "verify": self.tls and _trust()}

    def reply(self, response: httpx.Response, body: bytes) -> Reply:
        import httpx

        if self.proxy and response.status_code == _WANTS_LOGIN:  # without TLS, the proxy answers in the server's place
            raise httpx.ProxyError(str(_WANTS_LOGIN))
        return Reply(response.status_code, response.headers, body)


def _trust() -> ssl.SSLContext:
    return _context_for(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _context_for(*_: str | None) -> ssl.SSLContext:
    return tls_context()


@contextmanager
def _route_to(url: str) -> Iterator[_Route]:
    """Whatever keeps the request from its reply leaves the block as a `NoReplyError`."""
    import httpx
    import socksio

    proxy = None
    try:
        target = httpx.URL(url)
        if target.scheme not in ("http", "https") or not 0 <= (target.port or 0) < 2**16:
            raise httpx.InvalidURL("")
        proxy = proxy_for(str(target))
        yield _Route(proxy, target.scheme == "https")
    except (httpx.HTTPError, httpx.InvalidURL, socksio.ProtocolError, ProxySettingError, ValueError, OSError) as error:
        raise NoReplyError(error, proxy) from None


def _load_libraries() -> None:
    """On the event loop, this would hold up every hook for a tenth of a second."""
    for name in ("httpx", "httpcore", "socksio"):
        import_module(name)


class Http:
    """For a process that makes many requests: it keeps connections open. Building one costs nothing."""

    def __init__(self) -> None:
        self._clients: dict[_Route, httpx.AsyncClient] = {}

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
        if not self._clients:
            await asyncio.to_thread(_load_libraries)
        with _route_to(url) as route:
            if route.tls and route not in self._clients:
                await asyncio.to_thread(_trust)
            client = self._client_for(route)
            async with timeout(seconds), client.stream(method, url, headers=headers, content=body) as response:
                received = bytearray()
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) >= limit:
                        break
                return route.reply(response, bytes(received[:limit]))

    def _client_for(self, route: _Route) -> httpx.AsyncClient:
        import httpx

        if route not in self._clients:
            limits = httpx.Limits(max_connections=None)
            self._clients[route] = httpx.AsyncClient(timeout=None, limits=limits, **route.options())
        return self._clients[route]

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()


def request(method: str, url: str, *, seconds: float, headers: Mapping[str, str], body: bytes | None = None) -> Reply:
    """For commands, which make one request and exit."""
    import httpx

    with _route_to(url) as route:
        if route.proxy and route.proxy.url.startswith("socks"):  # httpx puts no time limit on that handshake
            return _within(seconds, method, url, headers=headers, body=body)
        with httpx.Client(timeout=seconds, **route.options()) as client:
            response = client.request(method, url, headers=headers, content=body)
        return route.reply(response, response.content)


def _within(seconds: float, method: str, url: str, **more: Any) -> Reply:
    import asyncio

    async def once() -> Reply:
        http = Http()
        try:
            return await http.request(method, url, seconds=seconds, limit=sys.maxsize, **more)
        finally:
            await http.close()

    return asyncio.run(once())
