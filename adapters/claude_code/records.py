"""What more than one of Claude Code's channels reports, and the events of its OTLP logs."""

from collections.abc import Iterator
from functools import partial

from watchd.adapter import Event
from watchd.adapter.records import Record, WaitKeys

from ..otel.records import LogRecord

TITLE = "Claude Code"
WAITS = WaitKeys.of("claude")
TASK_NOTIFICATION = "<task-notification>"
QUESTION_TOOL = "AskUserQuestion"
PRINT_MODE = "sdk-cli"  # the entrypoint of `claude -p`

record_of = partial(Record, TITLE, WAITS)


def is_interactive(entrypoint: object) -> bool:
    return isinstance(entrypoint, str) and bool(entrypoint) and not entrypoint.startswith("sdk")


def prompt_events(record: Record, text: str, turn: str | None) -> Iterator[Event]:
    if text.startswith(TASK_NOTIFICATION):
        yield record.resume(WAITS.stopped)
    else:
        yield from record.prompt(text, turn)


def telemetry_events(log: LogRecord) -> Iterator[Event]:
    """OTLP logs are the only channel that has dollars while a run is under way."""
    session = log.text("watchd.run.id") or log.text("session.id")
    if log.body != "claude_code.api_request" or session is None:
        return
    record, request = record_of(session, log.at, task=log.text("watchd.task")), log.text("request_id")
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
