"""Provider retries, which show in the gateway's log and nowhere else until the last one fails."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from watchd.adapter import jsonlines, toolkit
from watchd.adapter.tail import Position, Tail

from .files import reading
from .storage import seconds

_RETRY = re.compile(r"transient same-model retry \d+/\d+ .* reason=(\w{1,30}): delayMs=(\d+)")
_KEPT = 256


@dataclass(frozen=True, slots=True)
class ProviderRetry:
    at: float
    next_at: float
    reason: str


class GatewayLog:
    """It makes no events, so it needs no stored cursor: after a restart it is read again."""

    def __init__(self) -> None:
        self._positions: dict[int, Position] = {}  # by inode, which a rotated file keeps
        self._turns: dict[str, str] = {}  # a retry's line names no turn, but shares a trace id with one that does
        self.retries: dict[str, ProviderRetry] = {}  # the latest of each turn
        self.skipped = 0

    def read(self, places: Iterable[Path], since: float) -> None:
        """Each place is a log's folder or its file."""
        positions: dict[int, Position] = {}
        for written, inode, path in sorted(found for place in places for found in _files(place)):
            if written >= since or inode in self._positions:
                with reading(path), contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                    tail = Tail(file, self._positions.get(inode))
                    for line in tail.lines():
                        self._take(line)
                    positions[inode] = tail.position()
        self._positions = positions

    def _take(self, line: bytes) -> None:
        if b"embedded_run_agent_end" not in line and b"same-model retry" not in line:
            return
        try:
            record = jsonlines.loads(line)
            trace, body = record.get("traceId"), record["1"]
            if isinstance(body, dict):
                self._turns = {**dict(list(self._turns.items())[-_KEPT:]), trace: str(body["runId"])}
            elif (match := _RETRY.match(body)) and (turn := trace and self._turns.get(trace)):
                at = toolkit.parse_time(record["time"])
                retry = ProviderRetry(at, at + seconds(int(match[2])), match[1].replace("_", " "))
                self.retries = {**dict(list(self.retries.items())[-_KEPT:]), turn: retry}
        except jsonlines.MALFORMED:
            self.skipped += 1


def _files(place: Path) -> list[tuple[float, int, Path]]:
    found = []
    with reading(place), contextlib.suppress(FileNotFoundError):
        folder, stem = (place, "openclaw") if place.is_dir() else (place.parent, place.stem)
        for path in folder.iterdir():
            if path == place or (path.name.startswith(stem) and path.suffix == ".log"):
                with contextlib.suppress(FileNotFoundError):
                    found.append(((status := path.stat()).st_mtime, status.st_ino, path))
    return found
