"""Spares a scan the hashing of most results, which costs more than all else that is done for a step.

The loop detector compares a result that is no error only with those of the same call, and most calls are made once.
So a call's first result gets a fixed word for its hash, and so does each later one that turns out to equal it.
"""

from watchd.events import Event
from watchd.privacy.redactor import RawResult, Redactor, comparable
from watchd.runs.record import RunRecord

_AS_THE_FIRST = "first"
_SPARE = 64


class FirstResults:
    """Those of one run, for as long as the loop detector remembers their calls."""

    def __init__(self) -> None:
        self._by_call: dict[tuple[str, str | None], str] = {}  # raw, or hashed since
        self._limit = _SPARE

    def take(self, event: Event, run: RunRecord, hasher: Redactor) -> None:
        """Leaves no raw result in a `tool` event. Call it just before the event is folded into the run."""
        result, is_raw = event.result, isinstance(event.result, RawResult)
        if result is None or not (is_raw or self._by_call):
            return
        name, args = event.name, event.args
        if not (name and args) and (opened := run.timers.tools.get(event.call or "")):
            name, args = name or opened.name, args or opened.args
        call = name or "tool", args or None
        if is_raw and event.ok and args and not run.progress.loop.has_called(*call):
            self._forget(run)
            self._by_call[call], event.result = result, _AS_THE_FIRST
            return
        event.result = _hashed(result, hasher)
        if event.ok and (first := self._by_call.get(call)) is not None:
            first = self._by_call[call] = _hashed(first, hasher)
            if comparable(*call, first) == comparable(*call, event.result):
                event.result = _AS_THE_FIRST

    def hash_all(self, run: RunRecord, hasher: Redactor) -> None:
        """Lets go of the texts. Another file may yet go on with the run."""
        self._by_call = {call: _hashed(first, hasher) for call, first in self._remembered(run).items()}

    def _forget(self, run: RunRecord) -> None:
        if len(self._by_call) > self._limit:
            self._by_call = self._remembered(run)
            self._limit = len(self._by_call) + _SPARE

    def _remembered(self, run: RunRecord) -> dict[tuple[str, str | None], str]:
        return {call: first for call, first in self._by_call.items() if run.progress.loop.has_called(*call)}


def _hashed(result: str, hasher: Redactor) -> str:
    return hasher.result(str(result)) or "" if isinstance(result, RawResult) else result
