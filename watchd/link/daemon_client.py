"""A worker's requests to the daemon, and what it says when they fail."""

import contextlib
import json
import time
from functools import partial
from typing import TypeVar

from watchd import wire
from watchd.privacy.scrub import scrub
from watchd.system.httpclient import Http, NoReplyError, Reply

T = TypeVar("T")

_AT_ONCE_S = 1
_SLOWEST_UPLOAD = 64 * 1024  # bytes a second
_FROM_A_PROXY = {
    413: f"a proxy in front of the daemon must allow bodies of {wire.MAX_REPORT // 2**20} MiB",
    **dict.fromkeys((502, 503, 504), "a proxy in front of the daemon gets no answer from it"),
    **dict.fromkeys((301, 302, 307, 308), "the daemon's address redirects: correct WATCHD_URL"),
}


class LinkError(Exception):
    """`lasting`: someone must change a token, a config or a release before it can work."""

    def __init__(self, message: str, status: int | None = None, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.status, self.lasting = status, lasting


class DaemonClient:
    def __init__(self, url: str, token: str, http: Http) -> None:
        self.url, self._http = url, http
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self._headers[wire.FORMAT_HEADER] = str(wire.FORMAT)

    async def ask(self, route: str, message: object, answer: type[T], seconds: float) -> T:
        try:
            reply = await self._post(f"{self.url}/v1/worker/{route}", wire.encode(message), seconds)
        except NoReplyError as error:
            raise LinkError(f"no answer from the daemon ({error})") from None
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if reply.ok:
                return wire.decode(answer, reply.body)
            why = scrub(str(json.loads(reply.body)["error"]))
            if why == "Not Found":
                why = "it is from before watchd had workers: upgrade the daemon"
            raise LinkError(
                f"the daemon refuses: {why}", reply.status, lasting=reply.status in (400, 401, 403, 404, 413)
            )
        why = _FROM_A_PROXY.get(reply.status, "what answers at the daemon's address is not watchd")
        raise LinkError(f"{why} (HTTP {reply.status})")

    async def _post(self, url: str, body: bytes, seconds: float) -> Reply:
        """The other side may close an idle connection just as it is used again. Any request may be repeated."""
        request = partial(self._http.request, "POST", url, headers=self._headers, body=body, limit=wire.MAX_REPORT)
        began, seconds = time.monotonic(), seconds + len(body) / _SLOWEST_UPLOAD
        try:
            return await request(seconds=seconds)
        except NoReplyError as error:
            if error.never_sent or time.monotonic() - began > _AT_ONCE_S:
                raise
        return await request(seconds=seconds)
