"""Files of native events: those that a pattern names, and those that `watchd scan` reads."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from watchd.adapter import BadInputError, Event, Redactor, jsonlines

from .schema import BadEventError, to_event

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_KEYS = re.compile(r'"(run|kind)"\s*:', re.IGNORECASE)
_OUTER = re.compile(r'^(?: {1,4}|\t)".*', re.MULTILINE)
_SHOWN = 10


def matching(patterns: Sequence[Path]) -> dict[Path, None]:
    found = (Path(name) for pattern in patterns for name in sorted(glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    return dict.fromkeys(path for path in found if path.is_file() and path.suffix not in COMPRESSED)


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
    return _recorded_events(path, hasher, skipped) if native else None


def _recorded_events(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterator[Event]:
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
    if count > _SHOWN:
        problems.append(f"{path}: and {count - _SHOWN} more")
    if problems:
        raise BadInputError("\n".join(problems))
