"""Events that more than one of a runtime's channels report. They get the same id in each, so each counts once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from watchd.events import DependencyKind, Event, Kind, ModelCall

# Starts every message from watchd, which is how its arrival is seen and why it is not taken for a new request.
MARK = "[watchd]"


class WaitKeys(NamedTuple):
    """The keys of a runtime's detected waits. A resume ends all whose key starts with its own."""

    any: str
    prompt: str
    stopped: str  # the two below
    background: str
    provider: str

    @classmethod
    def of(cls, program: str) -> Self:
        return cls(*(f"{program}/{key}" for key in ("", "prompt/", "stop/", "stop/background", "stop/provider")))


@dataclass(slots=True)
class Record:
    """Makes the events of one hook, line of a session file, status change or log record."""

    title: str  # the runtime's
    waits: WaitKeys
    session: str
    at: float | None = None
    uuid: str | None = None  # a forked session copies lines, and keeps their uuids
    task: str | None = None
    retry_of: str | None = None

    def event(self, kind: Kind, key: str | None = None, /, **fields: Any) -> Event:
        event = self._event(kind, key, key or fields.get("key", ""))
        for name, value in fields.items():
            setattr(event, name, value)
        return event

    def _event(self, kind: Kind, key: str | None, in_origin: str) -> Event:
        """Its other fields are set afterwards, as Python looks for each keyword among all of an event's sixty."""
        name, origin = key and f"{kind}:{key}", self.uuid and f"{self.uuid}:{kind}:{in_origin}"
        return Event(self.session, kind, self.at, name, origin, self.task, self.retry_of)

    def step(self, kind: Kind, call: str, agent: str | None, name: str | None, args: str | None) -> Event:
        event = self._event(kind, call, call)
        event.call, event.agent, event.name, event.args = call, agent, name, args
        return event

    def usage(self, request: str, call: ModelCall) -> Event:
        event = self._event("usage", request, request)
        event.call = request
        event.model, event.provider, event.tier, event.input_tokens, event.output_tokens = call[:5]
        event.cache_read_tokens, event.cache_write_tokens, event.cache_write_1h_tokens = call[5:]
        return event

    def start(self, key: str | None, /, **fields: Any) -> Event:
        return self.event("start", key, evidence=f"{self.title} session {self.session}", **fields)

    def wait(self, key: str, kind: DependencyKind, reason: str | None, due: float | None = None) -> Event:
        return self.event("wait", key=key, dependency=kind, reason=reason, due=due)

    def resume(self, key: str) -> Event:
        return self.event("resume", key=key)

    def prompt(self, text: str, turn: str | None) -> Iterator[Event]:
        if text.startswith(MARK):
            yield self.event("nudge_seen")
            yield self.resume(self.waits.stopped)
        else:
            yield self.event("turn", turn, reports_steps=True)

    def stop(self, *, background: bool = False) -> Iterator[Event]:
        if background:
            yield self.resume(self.waits.provider)
            yield self.wait(self.waits.background, "background", None)
        else:
            yield self.resume(self.waits.any)
            yield self.event("claim")

    def failure(self, error: str) -> Iterator[Event]:
        if error == "rate_limit":
            yield replace(self.wait(self.waits.provider, "rate_limit", "a rate or usage limit"), outlasts_error=True)
        else:
            yield self.resume(self.waits.provider)
            yield self.event("end", status="error", reason=error)


def without_description(args: object) -> object:
    """A shell call's description is the model's own words, which change while the command stays the same."""
    if isinstance(args, dict) and "command" in args:
        return {key: value for key, value in args.items() if key != "description"}
    return args
