"""Sends one run's events from a thread, so that its agent never waits for watchd and never sees it fail."""

import contextlib
import itertools
import json
import logging
import threading
import time
import uuid
from collections import deque
from typing import Any

from watchd.system import httpclient

log = logging.getLogger("watchd")

_KEPT_BYTES = 16 * 1024 * 1024  # of events, while watchd is away
_BATCH = 500
_REQUEST_S = 1
_RETRY_S = 1


def new_run_id(task: str | None) -> str:
    return f"{(task or 'run')[:100]}-{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:6]}"


class Reporter:
    def __init__(
        self,
        url: str,
        token: str | None,
        common: dict[str, Any],
        query: str,
        *,
        heartbeat_s: float | None,
        mark: str = "",
    ) -> None:
        """`common` goes into every event, `query` into every request, and `mark` begins the id of each event."""
        self._url = f"{url.rstrip('/')}/v1/events?{query}"
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        self._common, self._heartbeat_s = common, heartbeat_s
        self._ids = (f"{prefix}-{number}" for prefix in [mark + uuid.uuid4().hex[:8]] for number in itertools.count())
        self._changed = threading.Condition()
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._held = self._closed = False
        self.nudges: deque[str] = deque()
        self.trouble: str | None = None  # why the latest request failed
        self.has_reached = False
        self.must_stop = False  # the run is past its cap
        threading.Thread(target=self._work, name="watchd", daemon=True).start()

    def send(self, kind: str, **fields: Any) -> None:
        with self._changed:
            try:
                event = self._common | {"at": time.time()} | fields | {"kind": kind, "id": next(self._ids)}
                line = json.dumps(event, default=repr, skipkeys=True).encode()
            except Exception as error:  # the agent's own objects can raise anything
                log.warning("a %s event was dropped: %s", kind, type(error).__name__)
                return
            if self._bytes < _KEPT_BYTES or kind in ("wait", "resume", "claim", "end"):
                self._queue.append(line)
                self._bytes += len(line)
                self._changed.notify_all()

    def drain(self, seconds: float, *, despite_trouble: bool = False) -> bool:
        """Waits until all is sent and watchd holds the run no longer, or until watchd turns out to be away."""

        def sent() -> bool:
            return not (self._queue or self._held)

        with self._changed:
            self._changed.wait_for(lambda: sent() or (self.trouble is not None and not despite_trouble), seconds)
            return sent()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._held or self._closed, self._heartbeat_s)
                if self._closed:
                    return
                lines = list(itertools.islice(self._queue, _BATCH))
            done, held, trouble = self._post(lines or [json.dumps(self._common | {"kind": "heartbeat"}).encode()])
            with self._changed:
                for line in (lines[index] for index in done if lines):
                    self._queue.remove(line)
                    self._bytes -= len(line)
                if trouble and trouble != self.trouble:
                    log.warning("watchd cannot be reached: %s", trouble)
                self._held, self.trouble = held, trouble
                self._changed.notify_all()
                if trouble:
                    self._changed.wait_for(lambda: self._closed, _RETRY_S)

    def _post(self, lines: list[bytes]) -> tuple[range, bool, str | None]:
        """Which lines are done with, whether the run is held, and what went wrong."""
        try:
            reply = httpclient.request(
                "POST", self._url, seconds=_REQUEST_S, headers=self._headers, body=b"\n".join(lines)
            )
        except httpclient.NoReplyError as error:
            return range(0), False, str(error)
        with contextlib.suppress(ValueError, LookupError, TypeError):
            answer = json.loads(reply.body)
            if reply.ok:
                self.has_reached = True
                self.must_stop |= bool(answer.get("stop"))
                self.nudges.extend(str(nudge["text"]) for nudge in answer["nudges"])
                return range(len(lines)), bool(answer.get("hold")), None
            if reply.status in (400, 413):  # one bad event must not hold up the rest
                log.warning("watchd refused an event: %s", answer["error"])
                position = answer.get("position", 1)
                return range(len(lines))[position - 1 : position], False, None
        return range(0), False, f"HTTP {reply.status}"
