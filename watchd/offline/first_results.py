"""Spares a scan the hashing of most results, which costs more than all else that is done for a step.

The loop detector compares a result that is no error only with those of the same call, and most calls are made once.
So a call's first result gets a fixed word for its hash, and so does each later one that turns out to equal it.
"""

from watchd.events import Event
from watchd.privacy.redactor import RawResult, Redactor, comparable
from watchd.runs.record import RunRecord

_AS_THE_FIRST = "first"
_SPARE = 64
_Call = tuple[str, str]  # a tool, and the hash of its arguments


class FirstResults:
    """Those of one run, for at least as long as the loop detector remembers their calls."""

    def __init__(self) -> None:
        self._by_call: dict[_Call, str] = {}  # raw, or hashed since
        self._limit = _SPARE
        self._is_off = False  # the run began with hashes, so there is nothing to spare

    def take(self, event: Event, run: RunRecord, hasher: Redactor) -> None:
        """Leaves no raw result in a `tool` event. Call it just before the event is folded into the run."""
        if (result := event.result) is None:
            return
        name, args = event.name, event.args
        if not (name and args) and (opened := run.timers.tools.get(event.call or "")):
            name, args = name or opened.name, args or opened.args
        if not (self._by_call or isinstance(result, RawResult)):
            self._is_off = True
        if self._is_off or not event.ok or not args:
            event.result = hasher.result(str(result)) if isinstance(result, RawResult) else result
            return
        call, loop = (name or "tool", args), run.progress.loop
        if not (loop.calls or loop.subagents):  # a new turn
            self._by_call = {}
        elif len(self._by_call) > self._limit:
            self._forget(run)
        if (first := self._by_call.get(call)) is None:
            self._by_call[call], event.result = result, _AS_THE_FIRST
        elif type(result) is type(first) and result == first:
            event.result = _AS_THE_FIRST
        else:
            first = self._by_call[call] = _hashed(call, first, hasher)
            result = _hashed(call, result, hasher)
            event.result = _AS_THE_FIRST if result == first else result

    def hash_all(self, run: RunRecord, hasher: Redactor) -> None:
        """Lets go of the texts. Another file may yet go on with the run."""
        self._forget(run)
        self._by_call = {call: _hashed(call, first, hasher) for call, first in self._by_call.items()}

    def _forget(self, run: RunRecord) -> None:
        self._by_call = {call: first for call, first in self._by_call.items() if run.progress.loop.has_called(*call)}
        self._limit = len(self._by_call) + _SPARE


def _hashed(call: _Call, result: str, hasher: Redactor) -> str:
    """The one hash that the loop detector would compare."""
    return comparable(*call, hasher.result_of(*call, result) if isinstance(result, RawResult) else result)[1] or ""
