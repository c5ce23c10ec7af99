"""A worker's requests to the daemon, and what it says when they fail."""

import contextlib
import json
from typing import TypeVar

from watchd import wire
from watchd.privacy.scrub import scrub
from watchd.system.httpclient import Http, NoReplyError

T = TypeVar("T")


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
        url, body = f"{self.url}/v1/worker/{route}", wire.encode(message)
        try:
            reply = await self._http.request(
                "POST", url, seconds=seconds, headers=self._headers, body=body, limit=wire.MAX_REPORT
            )
        except NoReplyError as error:
            raise LinkError(f"no answer from the daemon ({error})") from None
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if reply.ok:
                return wire.decode(answer, reply.body)
            why = scrub(str(json.loads(reply.body)["error"]))
            if reply.status == 404:
                why = "it is from before watchd had workers: upgrade the daemon"
            raise LinkError(
                f"the daemon refuses: {why}", reply.status, lasting=reply.status in (400, 401, 403, 404, 413)
            )
        raise LinkError(f"what answers at the daemon's address is not watchd (HTTP {reply.status})")
