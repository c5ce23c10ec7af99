"""Finds the adapter for each file and folder of a scan, and replays their events in order."""

import contextlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from operator import attrgetter
from pathlib import Path

from watchd.adapter import Adapter
from watchd.adapter.jsonlines import BadJsonError
from watchd.errors import BadInputError
from watchd.events import MAX_RUNS, Event
from watchd.offline.replay import Exported, Replay
from watchd.privacy.redactor import Redactor

_BATCH = 1000


class ScanTooLargeError(Exception):
    """It ends the scan, which a bad file does not."""


@dataclass
class Tally:
    events: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    parts: set[Path] = field(default_factory=set)  # files that are read with another, such as a subagent's

    def add(self, other: "Tally") -> None:
        self.events += other.events
        self.skipped.update(other.skipped)
        self.problems += other.problems
        self.parts |= other.parts


Reading = tuple[Exported, Tally]  # of one file, as if there were no other


@dataclass
class Scanner:
    hasher: Redactor
    adapters: Sequence[Adapter]
    replay: Replay
    tally: Tally = field(default_factory=Tally)
    reading_of: Callable[[Path], Reading | None] = lambda _: None  # if another process has made one
    show_progress: Callable[[Path | None], None] = lambda _: None  # with the path that is now done, if any

    def finds_anything(self, path: Path) -> bool:
        """An event or a problem."""
        earlier = self.tally.events, len(self.tally.problems)
        self._read(path)
        return (self.tally.events, len(self.tally.problems)) != earlier

    def read_apart(self, file: Path) -> Reading | None:
        """None if it is not for an adapter that allows that. It changes nothing in this scanner."""
        apart = Scanner(self.hasher, self.adapters, self.replay.empty_copy())
        with apart._noting_problems(file):
            if not any(apart._replay(each, file) for each in takewhile(attrgetter("scans_apart"), self.adapters)):
                return None
        return apart.replay.export(), apart.tally

    def _read(self, path: Path) -> None:
        with self._noting_problems(path):
            if self._merge(path) or any(self._replay(each, path) for each in self.adapters) or not path.is_dir():
                self.show_progress(path)
            else:
                for each in _inside(path):
                    self._read(each)

    @contextlib.contextmanager
    def _noting_problems(self, path: Path) -> Iterator[None]:
        try:
            yield
        except BadInputError as error:
            self.tally.problems.append(str(error))
        except BadJsonError as error:
            self.tally.problems.append(f"{path}: {error}")
        except (OSError, EOFError, zlib.error) as error:
            self.tally.problems.append(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}")

    def _merge(self, path: Path) -> bool:
        """A file that goes on from an earlier one, or copies it, has to be read again after that one."""
        if not (reading := self.reading_of(path)) or not self.replay.merge(reading[0]):
            return False
        self.tally.add(reading[1])
        self._check_limit(path)
        return True

    def _replay(self, adapter: Adapter, path: Path) -> bool:
        events = adapter.scan(path, self.tally.skipped)
        if events == []:
            self.tally.parts.add(path)
        written = path.stat().st_mtime
        if events is not None:
            runs = self._add(events, adapter, path, written)
            if adapter.scans_apart:  # with the others, a run is often spread over many files
                self.replay.pack(runs)
        return events is not None

    def _add(self, events: Iterable[Event], adapter: Adapter, path: Path, written: float) -> set[str]:
        sender, tally, runs = adapter.sender(local=False, followed=True), self.tally, set()
        clean, add = self.hasher.clean, self.replay.add
        for batch in _batches(events):
            for event in batch:
                clean(event)
            for event in batch:
                add(event, sender, written)
                if event.run not in runs:
                    runs.add(event.run)
                    self._check_limit(path)
            tally.events += len(batch)
            self.show_progress(None)
        return runs

    def _check_limit(self, path: Path) -> None:
        if len(self.replay) > MAX_RUNS:
            raise ScanTooLargeError(f"{path}: more than the limit of {MAX_RUNS:,} runs in one scan: name fewer files")


def _batches(events: Iterable[Event]) -> Iterator[list[Event]]:
    """To read many and then replay them takes a sixth less time than to take turns, as the processor's caches hold."""
    rest = iter(events)
    while True:
        batch: list[Event] = []
        try:
            batch.extend(islice(rest, _BATCH))
        except Exception:
            yield batch  # those before a fault still count
            raise
        if not batch:
            return
        yield batch


def _inside(folder: Path) -> list[Path]:
    """Oldest first, so that a session comes before the forks that copy it."""
    found = [each for each in folder.iterdir() if not each.is_symlink()]
    found.sort(key=lambda each: (each.stat().st_mtime, each))
    return [each for each in found if each.is_dir() or each.is_file()]


def files_in(path: Path) -> list[tuple[Path, int]]:
    """With their sizes, in the order in which a scan comes to them."""
    with contextlib.suppress(OSError):  # reading it will say what is wrong
        if path.is_dir():
            return [file for each in _inside(path) for file in files_in(each)]
        if path.is_file():
            return [(path, path.stat().st_size)]
    return []
