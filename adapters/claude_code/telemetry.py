"""Claude Code's OTLP logs: the only channel that has dollars while a run is under way."""

from collections.abc import Iterator

from watchd.adapter import Event

from ..otel.logs import LogRecord
from .records import Record


def events_of(log: LogRecord) -> Iterator[Event]:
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
