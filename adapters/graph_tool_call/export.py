"""Puts a trace's OTLP export back into the shape of its file."""

from typing import Any

from ..bounded import Groups
from ..otel.records import Attributes, Span, amount, name

_PREFIX = "graph_tool_call."
_KEPT = 32 * 2**20  # characters of stages, of all traces together
_LIGHTEST = 2048  # so that there are 16,384 stages at most


class Assembler:
    """The root says ok even if a plan was aborted, so the stages that come before it are held until it arrives."""

    def __init__(self) -> None:
        self._stages: Groups[dict[str, Any]] = Groups(_KEPT)

    def add_stage(self, span: Span) -> None:
        facts = _plain(span.attributes)
        events = [{"name": kind, "attributes": _plain(attributes)} for kind, attributes in span.events()]
        stage = facts | {
            "duration_ms": (span.end - span.start) * 1000,
            "decisions": [each["attributes"] for each in events if each["name"] == f"{_PREFIX}decision"],
            "events": events,
        }
        self._stages.put(span.trace, span.id, stage, max(len(str(stage)), _LIGHTEST))

    def trace(self, root: Span) -> dict[str, Any]:
        facts = _plain(root.attributes)
        stages = sorted(self._stages.of(root.trace).values(), key=lambda each: amount(each.get("sequence")) or 0)
        whole = bool(stages) and stages[-1].get("sequence") == len(stages)
        return {
            "schema_version": "1.0",
            "trace_id": name(facts.get("trace_id")) or root.trace,
            "started_at": root.start,
            "ended_at": root.end,
            "status": "error" if root.failed else facts.get("status") if whole else None,
            "attributes": facts,
            "spans": stages,
        }


def is_envelope(span: Span) -> bool:
    return f"{_PREFIX}sequence" not in span.attributes


def _plain(attributes: Attributes) -> dict[str, Any]:
    return {key.removeprefix(_PREFIX): value for key, value in attributes.items()}
