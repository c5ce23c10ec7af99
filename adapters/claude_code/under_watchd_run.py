"""A session that `watchd run` started reports to that command's run, and has none of its own."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from watchd.adapter import Event

from .records import ANY_WAIT, BACKGROUND, PROMPT

VARIABLE = "WATCHD_CLAUDE_RUN"
_WHOLE, _PART = "whole:", "part:"


def wrapping(run: str, environ: Mapping[str, str]) -> str:
    """If a script starts Claude Code, the script may have more to do, so only its exit claims success."""
    return (_WHOLE if environ.get("WATCHD_COMMAND") == "claude" else _PART) + run


def run_of(session: str, wrapped: str | None) -> str:
    return (wrapped and wrapped.partition(":")[2]) or session


def rewrap(events: Iterable[Event], wrappings: Mapping[str, str]) -> list[Event]:
    """`wrappings` has the variable's value for each session that has it."""
    kept = []
    for event in events:
        wrapped = wrappings.get(event.run)
        part = bool(wrapped and wrapped.startswith(_PART))
        run = run_of(event.run, wrapped)
        if wrapped and event.kind == "exit":
            over = [ANY_WAIT] if part else [PROMPT, BACKGROUND]  # a usage limit stands, unless a script goes on
            kept += [Event(run=run, kind="resume", at=event.at, key=key) for key in over]
        elif not (part and event.kind in ("turn", "claim", "end", "idle")):
            kept.append(replace(event, run=run, interactive=event.interactive and not part) if wrapped else event)
    return kept
