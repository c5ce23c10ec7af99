"""Gives Apprise the proxies and certificates of watchd's other requests, and notes how each of them went.

Apprise calls `requests` and takes no session, so this replaces the adapter that each new session gets. The other way,
through environment variables, cannot express these rules, and an agent would inherit them.
"""

import time
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from watchd.notify.apprise_receipts import RECEIPTS, timed_out_in
from watchd.notify.errors import UndeliveredError
from watchd.notify.http_replies import refusal
from watchd.system.certificates import certificate_trouble, tls_context
from watchd.system.proxies import Proxy, ProxySettingError, proxy_for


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
        proxy, response, receipts = None, None, RECEIPTS.get()
        receipts.note_request()
        try:
            proxy = proxy_for(request.url)
            request.headers.pop("Proxy-Authorization", None)  # a redirect adds it by `requests`' own rules
            options["proxies"] = {"all": proxy.url} if proxy else {}
            response = super().send(request, *arguments, **options)
            _ = response.content  # here, so that a time-out in the middle of it is seen too
        except (OSError, ValueError, ProxySettingError) as error:
            unanswered = timed_out_in("getresponse", error) if response is None else response.ok
            if unanswered and receipts.is_notice_in(f"{request.url} {request.body}"):
                receipts.note_no_answer()
            elif fault := certificate_trouble(error) or _proxy_trouble(error, proxy):
                receipts.failures.append(UndeliveredError(fault, needs_setup=True))
            else:
                receipts.failures.append(UndeliveredError(f"no answer from the service ({type(error).__name__})"))
            raise requests.ConnectionError(type(error).__name__) from None  # its words may hold a password
        if proxy and response.status_code == 407:
            receipts.failures.append(UndeliveredError(_refusal(proxy), needs_setup=True))
        elif not response.ok:
            receipts.failures.append(refusal(response.status_code, response.headers, time.time()))
        return response


def _proxy_trouble(error: Exception, proxy: Proxy | None) -> str | None:
    if isinstance(error, ProxySettingError):
        return str(error)
    return _refusal(proxy) if proxy and isinstance(error, requests.ConnectionError) else None


def _refusal(proxy: Proxy) -> str:
    return f"{proxy} did not pass the request on: check its address and login, or list the host in NO_PROXY"


def _adapter() -> HTTPAdapter:
    return _Adapter() if RECEIPTS.get(None) else HTTPAdapter()  # a third party's adapter may use `requests` too


def watch_requests() -> None:
    requests.sessions.HTTPAdapter = _adapter  # type: ignore[attr-defined, assignment]
