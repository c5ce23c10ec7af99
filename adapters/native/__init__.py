"""Custom agents and scripts: they send watchd's own events, and get their nudges in the reply."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd import jsonlines
from watchd.adapter import Adapter, Intake
from watchd.core.events import Event
from watchd.errors import BadInputError

from .schema import BadEventError, to_event

if TYPE_CHECKING:
    from starlette.requests import Request

    from watchd.core.run import Run

MAX_EVENTS = 100_000
_LONGEST_HOLD_S = 60
_LOOKS_NATIVE = re.compile(r'"(run|kind)"\s*:', re.IGNORECASE)


class Native(Adapter):
    def routes(self, intake: Intake) -> list[Route]:
        async def post(request: Request) -> Response:
            events: list[Event] = []
            position = line = 0
            try:
                text = jsonlines.decode(await intake.read_body(request))
                for position, (line, data) in enumerate(jsonlines.values(text), 1):  # noqa: B007 (for the error)
                    if position > MAX_EVENTS:
                        return JSONResponse({"error": f"more than {MAX_EVENTS:,} events in one request"}, 413)
                    events.append(to_event(data, self.hasher))
            except jsonlines.BadJsonError as error:
                return JSONResponse({"error": str(error), "position": position + 1, "field": None}, 400)
            except BadEventError as error:
                message = f"event {position} (line {line}): {error}"
                return JSONResponse({"error": message, "position": position, "field": error.field}, 400)
            accepted = await intake.accept(self, events, local=intake.is_local(request))
            wait_s = _LONGEST_HOLD_S if any(event.kind == "claim" for event in events) else 0
            messages, _ = await intake.collect(list(dict.fromkeys(event.run for event in events)), wait_s=wait_s)
            nudges = [
                {"run": each.run, "text": each.text} | ({"interrupt": True} if each.kind == "interrupt" else {})
                for each in messages
            ]
            return JSONResponse({"accepted": accepted, "nudges": nudges})

        return [Route("/v1/events", post, methods=["POST"])]

    def route(self, run: Run, kind: str) -> Literal["reply", "push"] | None:
        return None if run.turn.ended or run.followed or kind == "halt" else "reply"

    def scan(self, path: Path, skipped: Counter[str]) -> Iterable[Event] | None:
        if path.is_dir():
            return None
        with jsonlines.open_text(path) as file:
            head = file.read(65536).lstrip()
        first_line = head.partition("\n")[0].strip()
        whole = first_line.startswith("[") or first_line == "{"  # one JSON document, not one event a line
        keys = {key.lower() for key in _LOOKS_NATIVE.findall(head if whole else "\n".join(head.split("\n")[:3]))}
        return self._read(path, whole=whole) if len(keys) == 2 else None

    def _read(self, path: Path, *, whole: bool) -> Iterator[Event]:
        problems = []
        with jsonlines.open_text(path) as file:
            for number, text in [(1, file.read())] if whole else enumerate(file, 1):
                try:
                    for position, (line, data) in enumerate(jsonlines.values(text, number), 1):
                        try:
                            yield to_event(data, self.hasher)
                        except BadEventError as error:
                            where = f"event {position}" if whole else f"line {line}"
                            problems.append(f"{path}: {where}: {error}")
                except jsonlines.BadJsonError as error:
                    problems.append(f"{path}: {error}")
        if problems:
            more = [f"{path}: and {len(problems) - 10} more"] * (len(problems) > 10)
            raise BadInputError("\n".join(problems[:10] + more))
