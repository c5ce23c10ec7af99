"""Reads files of native events for `watchd scan`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from watchd.adapter import BadInputError, Event, Redactor, jsonlines

from .schema import BadEventError, to_event

_KEYS = re.compile(r'"(run|kind)"\s*:', re.IGNORECASE)
_OUTER = re.compile(r'^(?: {1,4}|\t)".*', re.MULTILINE)
_SHOWN = 10


def scan(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterable[Event] | None:
    if path.is_dir():
        return None
    with jsonlines.open_text(path) as file:
        head = file.read(65536).lstrip()
    first_line = head.partition("\n")[0].strip()
    whole = first_line.startswith("[") or first_line == "{"  # one JSON document, not one event a line
    # A pretty-printed object is an event only if the keys are its own, at the first level.
    samples = (
        re.split(r"\n\s*", head)[:20] if not whole else [head] if first_line != "{" else ["".join(_OUTER.findall(head))]
    )
    native = any({key.lower() for key in _KEYS.findall(sample)} == {"run", "kind"} for sample in samples)
    return _read(path, hasher, skipped) if native else None


def _read(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterator[Event]:
    """Yields every good event, and then raises for the bad ones."""
    problems: list[str] = []
    count = 0

    def note(problem: object) -> None:
        nonlocal count
        if (count := count + 1) <= _SHOWN:
            problems.append(f"{path}: {problem}")

    with jsonlines.open_text(path) as file:
        for position, (line, data) in enumerate(jsonlines.values(file, note), 1):
            try:
                event = to_event(data, hasher)
                skipped["the timing of events with no `at`"] += event.at is None
                yield event
            except BadEventError as error:
                note(f"line {line}: {error}" if line >= position else f"event {position}: {error}")
    if problems:
        raise BadInputError("\n".join(problems + [f"{path}: and {count - _SHOWN} more"] * (count > _SHOWN)))
