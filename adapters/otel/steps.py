"""Reads one span of an agent's trace."""

from watchd.adapter import Event, Redactor, toolkit

from . import dialects
from .dialects import Dialect
from .memory import Ending, TraceMemory
from .records import Span, first, name

_CALLS_KEPT = 32


def note_model_call(span: Span, trace: TraceMemory) -> None:
    if span.end < trace.first_model_at:
        trace.first_model_at = span.end
    if span.end > trace.model_at:
        trace.model_at, trace.asked_for_tools = span.end, dialects.asks_for_tools(span)
        trace.calls.clear()


def tool(span: Span, trace: TraceMemory, dialect: Dialect, hasher: Redactor) -> Event | None:
    """A call that needs approval may have two spans, one on each side of the pause. It counts once."""
    attributes, content = span.attributes, dialect.result.read(span)
    failed = has_failed(span)
    if dialect.ran and not failed and content is None and first(attributes, dialect.ran) is None:
        trace.gated_at = max(trace.gated_at, span.end)
        if not dialect.counts_held:
            return None
    args, result = fingerprints(hasher, dialect.args.read(span), content)
    tool_name = name(first(attributes, dialects.TOOL_NAME))
    call = hash((tool_name, name(first(attributes, dialects.TOOL_CALL)), args))
    if span.end > trace.tool_at:
        trace.tool_at = span.end
    if span.end >= trace.model_at and len(trace.calls) < _CALLS_KEPT:
        trace.calls.add(call)
    if span.end < trace.first_model_at and call in trace.held_calls:
        return Event(run=trace.run, kind="progress")  # with no value, it only reopens the run
    return Event(run=trace.run, kind="tool", name=tool_name, args=args, result=result, ok=not failed)


def ending(span: Span, trace: TraceMemory, dialect: Dialect) -> Ending:
    if has_failed(span):
        # The type alone: an error's message may quote anything.
        error = span.attributes.get(dialects.ERROR) or dialects.event_attribute(span, "exception", "exception.type")
        return Ending(paused=False, failed=True, error=name(error))
    return Ending(dialect.paused(span, trace), calls=frozenset(trace.calls))


def has_failed(span: Span) -> bool:
    return span.failed or bool(span.attributes.get(dialects.ERROR))


def fingerprints(hasher: Redactor, args: object, result: object) -> tuple[str | None, str | None]:
    """A placeholder makes different calls look alike. So does a result, such as "ok", without its arguments."""
    try:
        if (shown := _shown(args)) is None:
            return None, None
        # An object has the hash of its text, which would have to be parsed again.
        return hasher.args(args if type(args) is dict else shown), hasher.result(_shown(result))
    except RecursionError:
        return None, None


def _shown(value: object) -> str | None:
    if value is None:
        return None
    text = toolkit.as_text(value)
    return None if "[REDACTED" in text or "__REDACTED__" in text else text
