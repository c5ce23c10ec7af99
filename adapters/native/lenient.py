"""Reads events where nobody can be told of a mistake: a bad one is counted and logged, and the rest go on."""

import structlog

from watchd import jsonlines
from watchd.core.events import Event
from watchd.core.hashing import Hasher

from .schema import BadEventError, to_event

log = structlog.get_logger()


def read_events(content: bytes, hasher: Hasher, where: str) -> tuple[list[Event], int]:
    """The good events, and the number of bad ones."""
    text, events, causes = jsonlines.decode(content), [], []
    try:
        records = list(jsonlines.values(text))
    except jsonlines.BadJsonError:
        records = []
        for line in text.split("\n"):
            try:
                records += jsonlines.values(line)
            except jsonlines.BadJsonError:
                causes.append("not JSON in UTF-8")
    for _, data in records:
        try:
            events.append(to_event(data, hasher))
        except BadEventError as error:
            causes.append(f"bad field {error.field}" if error.field else "not an object")
    if causes:
        log.warning("events_skipped", source=where, count=len(causes), first=causes[0])
    return events, len(causes)
