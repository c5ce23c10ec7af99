"""Reads events where nobody can be told of a mistake: a bad one is counted and logged, and the rest go on."""

from collections import Counter

import structlog

from watchd.adapter import Event, Redactor, jsonlines

from .schema import BadEventError, to_event

log = structlog.get_logger()


def read_events(content: bytes, hasher: Redactor, where: str, most: int | None = None) -> tuple[list[Event], int]:
    """The good events, and the number of bad ones. Reading stops after `most` of both."""
    events: list[Event] = []
    causes: Counter[str] = Counter()

    def note(error: jsonlines.BadJsonError) -> None:
        causes[str(error).partition(": ")[2].partition(" (")[0]] += 1  # the line's number is not the file's

    for _, data in jsonlines.values(jsonlines.text_of(content), note):
        if most and len(events) + causes.total() >= most:
            causes[f"more than the limit of {most:,} events"] += 1
            break
        try:
            events.append(to_event(data, hasher))
        except BadEventError as error:
            causes[error.unquoted] += 1
    if causes:
        log.warning("events_skipped", source=where, count=causes.total(), first=next(iter(causes)))
    return events, causes.total()
