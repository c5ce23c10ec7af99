"""Keeps track of which targets of an Apprise address have a notice, so that another try leaves them out.

Apprise's plugins ask `is_delivered` before each target and each part of a split message, and call `mark_delivered`
after it. Apprise keeps those marks for one call only. Here they last from one try to the next, and across restarts.
"""

import hashlib
import re
import traceback
from contextvars import ContextVar
from typing import Any

from apprise import NotifyBase

from watchd.notify.errors import UndeliveredError
from watchd.system.certificates import causes

_DELIVERED, _UNANSWERED = "+", "?"


class Receipts:
    def __init__(self, service: NotifyBase, text: str, reached: str | None) -> None:
        # The same whatever the address's targets, so that correcting one does not repeat a notice to the others.
        self._address = f"{type(service).__name__} {service.url_id()}"  # type: ignore[no-untyped-call]
        self._words = re.findall("[A-Za-z0-9]+", text.partition("\n")[0])[:8]
        self._marks = {each[1:]: each[0] for each in (reached or "").split()}
        self._asked: list[str] = []  # the targets that the plugin is sending to
        self._asking = False  # a plugin may ask about several targets, and then make one request for them all
        self.failures: list[UndeliveredError] = []  # of this try

    @property
    def reached(self) -> str | None:
        """It is stored, so it holds only digests of the targets."""
        return " ".join(mark + name for name, mark in self._marks.items()) or None

    @property
    def any_unanswered(self) -> bool:
        return _UNANSWERED in self._marks.values()

    def is_delivered(self, key: Any, per_message: bool = False) -> bool:
        if (name := self._name(key, per_message)) in self._marks:
            return True
        self._asked = [*self._asked, name] if self._asking else [name]
        self._asking = not _is_whole_part(key)
        return False

    def mark_delivered(self, key: Any, per_message: bool = False) -> None:
        self._marks.setdefault(self._name(key, per_message), _DELIVERED)

    def note_request(self) -> None:
        self._asking = False

    def note_no_answer(self) -> None:
        """The latest request was sent whole. People read these notices, so one that may have arrived counts as sent."""
        self._marks = dict.fromkeys(self._asked, _UNANSWERED) | self._marks

    def is_notice_in(self, request: str) -> bool:
        """Or the request only prepares for it, as a login does. No encoding for forms or JSON changes a plain word."""
        return all(word in request for word in self._words)

    def _name(self, key: Any, per_message: bool) -> str:
        part, _ = NotifyBase._slot(key, per_message)
        target = "" if _is_whole_part(key) else repr(key)
        return hashlib.sha256(f"{self._address} {part} {target}".encode()).hexdigest()[:12]


RECEIPTS: ContextVar[Receipts] = ContextVar("receipts")  # of the notice that this thread is sending


def _is_whole_part(key: Any) -> bool:
    """Apprise's own key for all the targets at once."""
    return type(key) is object


def timed_out_in(function: str, error: BaseException) -> bool:
    """Libraries raise the same error whether the time ran out before a message was sent or after."""
    chain = list(causes(error))
    places = {frame.f_code.co_name for each in chain for frame, _ in traceback.walk_tb(each.__traceback__)}
    return function in places and any(isinstance(each, TimeoutError) for each in chain)
