"""Events that more than one of Claude Code's channels report. They get the same id in each, so each counts once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from watchd.adapter import Event, toolkit

from ..otel.records import LogRecord

# Starts every message from watchd, which is how its arrival is seen and why it is not taken for a new request.
MARK = "[watchd]"
TASK_NOTIFICATION = "<task-notification>"
QUESTION_TOOL = "AskUserQuestion"
PRINT_MODE = "sdk-cli"  # the entrypoint of `claude -p`

# The keys of detected waits. A resume ends all whose key starts with its own.
ANY_WAIT = "claude/"
PROMPT = "claude/prompt/"
BACKGROUND = "claude/stop/background"
PROVIDER = "claude/stop/provider"
STOPPED = "claude/stop/"


def is_interactive(entrypoint: object) -> bool:
    return isinstance(entrypoint, str) and bool(entrypoint) and not entrypoint.startswith("sdk")


@dataclass(slots=True)
class Record:
    """Makes the events of one hook, transcript line, status change or log record."""

    session: str
    at: float | None = None
    uuid: str | None = None  # a forked session copies lines, and keeps their uuids
    task: str | None = None
    retry_of: str | None = None

    def event(self, kind: toolkit.Kind, key: str | None = None, /, **fields: Any) -> Event:
        return Event(
            run=self.session,
            kind=kind,
            at=self.at,
            id=key and f"{kind}:{key}",
            origin=self.uuid and f"{self.uuid}:{kind}:{key or fields.get('key', '')}",
            task=self.task,
            retry_of=self.retry_of,
            **fields,
        )

    def start(self, key: str | None, /, **fields: Any) -> Event:
        return self.event("start", key, evidence=f"Claude Code session {self.session}", **fields)

    def wait(self, key: str, kind: toolkit.DependencyKind, reason: str | None, due: float | None = None) -> Event:
        return self.event("wait", key=key, dependency=kind, reason=reason, due=due)

    def resume(self, key: str) -> Event:
        return self.event("resume", key=key)

    def prompt(self, text: str, prompt_id: str | None) -> Iterator[Event]:
        if text.startswith(MARK):
            yield self.event("nudge_seen")
            yield self.resume(STOPPED)
        elif text.startswith(TASK_NOTIFICATION):
            yield self.resume(STOPPED)
        else:
            yield self.event("turn", prompt_id, reports_steps=True)

    def stop(self, *, background: bool) -> Iterator[Event]:
        if background:
            yield self.resume(PROVIDER)
            yield self.wait(BACKGROUND, "background", None)
        else:
            yield self.resume(ANY_WAIT)
            yield self.event("claim")

    def failure(self, error: str) -> Iterator[Event]:
        if error == "rate_limit":
            yield replace(self.wait(PROVIDER, "rate_limit", "a rate or usage limit"), outlasts_error=True)
        else:
            yield self.resume(PROVIDER)
            yield self.event("end", status="error", reason=error)


def telemetry_events(log: LogRecord) -> Iterator[Event]:
    """OTLP logs are the only channel that has dollars while a run is under way."""
    session = log.text("watchd.run.id") or log.text("session.id")
    if log.body != "claude_code.api_request" or session is None:
        return
    record, request = Record(session, log.at, task=log.text("watchd.task")), log.text("request_id")
    # Old versions send no request id. Their calls cannot be matched with the transcript's, which then counts alone.
    if request:
        inputs = [log.number(key) for key in ("input_tokens", "cache_read_tokens", "cache_creation_tokens")]
        output = log.number("output_tokens")
        yield record.event(
            "usage",
            request,
            model=log.text("model"),
            input_tokens=None if inputs[0] is None else int(sum(each or 0 for each in inputs)),
            output_tokens=None if output is None else int(output),
        )
    yield record.event("cost", request or f"{log.at}:{log.text('event.sequence')}", cost_usd=log.number("cost_usd"))
