"""Gives Apprise the proxies and certificates of watchd's other requests, and keeps the reason why one failed.

Apprise calls `requests` and takes no session, so this replaces the adapter that each new session gets. The other way,
through environment variables, cannot express these rules, and an agent would inherit them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from watchd.system.certificates import certificate_trouble, tls_context
from watchd.system.proxies import Proxy, ProxySettingError, proxy_for

_FAULTS: ContextVar[list[str]] = ContextVar("faults")


class _Adapter(HTTPAdapter):
    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        # A context of its own, since urllib3 adds to it.
        return host, pool | ({"ssl_context": tls_context()} if verify else {})

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        tls = {"proxy_ssl_context": tls_context()} if proxy.startswith("https:") else {}
        return super().proxy_manager_for(proxy, **options, **tls)

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """By the connection's scheme, as a plain request may go through a proxy that has TLS."""
        super().cert_verify(conn, f"{conn.scheme}://", verify, cert)

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        proxy = None
        try:
            proxy = proxy_for(request.url)
            request.headers.pop("Proxy-Authorization", None)  # a redirect adds it by `requests`' own rules
            options["proxies"] = {"all": proxy.url} if proxy else {}
            response = super().send(request, *arguments, **options)
        except (OSError, ValueError, ProxySettingError) as error:
            _note(certificate_trouble(error) or _proxy_trouble(error, proxy))
            raise requests.ConnectionError(type(error).__name__) from None  # its words may hold a password
        if proxy and response.status_code == 407:
            _note(_refusal(proxy))
        return response


def _proxy_trouble(error: Exception, proxy: Proxy | None) -> str | None:
    if isinstance(error, ProxySettingError):
        return str(error)
    return _refusal(proxy) if proxy and isinstance(error, requests.ConnectionError) else None


def _refusal(proxy: Proxy) -> str:
    return f"{proxy} did not pass the request on: check its address and login, or list the host in NO_PROXY"


def _note(fault: str | None) -> None:
    if fault:
        _FAULTS.get([]).append(fault)


@contextmanager
def network_faults() -> Iterator[list[str]]:
    """Collects what proxies and certificates did to the block's requests, each with its fix."""
    requests.sessions.HTTPAdapter = _Adapter  # type: ignore[attr-defined]
    token = _FAULTS.set([])
    try:
        yield _FAULTS.get()
    finally:
        _FAULTS.reset(token)
