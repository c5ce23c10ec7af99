"""Exported decision traces: reading a file of them, replaying it, and saying in words how a verdict was reached."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from watchd.adapter import jsonlines
from watchd.cli import display
from watchd.errors import BadInputError
from watchd.rules.policy import Policy
from watchd.verdicts.trace import SCHEMA, Trace

_RESULTS = {True: "holds", False: "no", None: "could not be evaluated"}


class TraceExport(BaseModel):
    traces: list[Trace] = Field(min_length=1)
    policies: dict[str, Policy]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for trace in self.traces:
            if trace.policy not in self.policies:
                raise ValueError(f"the policy {trace.policy} is not in the file")
        return self


def parse_export(data: Any, where: str) -> TraceExport:
    if not isinstance(data, Mapping) or "schema" not in data:
        raise BadInputError(f"{where}: not an export of traces: write one with `watchd explain RUN --json`")
    traces = data["traces"] if isinstance(data.get("traces"), list) else []
    for version in (each.get("schema") for each in (data, *traces) if isinstance(each, Mapping)):
        if version != SCHEMA:
            raise BadInputError(
                f"{where}: its traces have schema version {version!r}, and this watchd reads only version {SCHEMA}: "
                "use the watchd that wrote them"
            )
    try:
        return TraceExport.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        parts = [where, ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")]
        raise BadInputError(": ".join(filter(None, parts))) from None


def read_export(path: Path) -> TraceExport:
    try:
        found = jsonlines.loads(jsonlines.read_bytes(path))
    except (OSError, EOFError, zlib.error) as error:
        raise BadInputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except jsonlines.BadJsonError as error:
        raise BadInputError(f"{path}: {error}") from None
    return parse_export(found, str(path))


def replay(export: TraceExport) -> list[dict[str, Any]]:
    """Each recorded window, judged again under its recorded policy."""
    results = []
    for trace in export.traces:
        verdict = export.policies[trace.policy].classify(trace.window)
        was, now = ({"state": it.state, "reasons": it.reasons, "alerts": it.alerts} for it in (trace, verdict))
        same = trace.agrees_with(verdict)
        results.append({"run": trace.window.run, "at": trace.at, "same": same, **was, "replayed": now})
    return results


def show_decision(export: TraceExport) -> None:
    """How the latest change of verdict was reached."""
    trace = export.traces[-1]
    rules = export.policies[trace.policy].rules
    times = ", ".join(f"{name} {ms:.2f} ms" for name, ms in trace.stage_ms.items())
    display.console().print(display.text(f"\nRules tried at the latest change ({times})", "bold"))
    table = display.grid("", "", "")
    for tried, rule in zip(trace.rules, rules, strict=False):
        style = "dim" if tried.holds is False else "bold"
        table.add_row(*(display.text(each, style) for each in (tried.reason, _RESULTS[tried.holds], rule.when)))
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    display.show(table)
