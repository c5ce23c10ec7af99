"""Reads a large scan's files in other processes, each file apart from the others.

The scanner merges these readings in its own order, and reads for itself any file whose reading does not fit. So the
result is that of one process. Only packed runs come back: sending their events would cost as much as replaying them.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from watchd.offline.scanner import Reading, Scanner
from watchd.runs import pricing

_BYTES_FOR_A_PROCESS = 16_000_000  # a quarter of a second's work
_MOST_PROCESSES = 8
_BATCH_BYTES, _BATCH_FILES = 4_000_000, 100
_scanner: Scanner  # in a reading process


def processes_for(sizes: Sequence[int]) -> int:
    """They are forked, which is safe only on Linux."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    beside_the_largest = sum(sizes) - max(sizes, default=0)
    return min(cores, _MOST_PROCESSES, len(sizes), 1 + beside_the_largest // _BYTES_FOR_A_PROCESS)


@contextmanager
def reading_ahead(scanner: Scanner, files: Sequence[tuple[Path, int]]) -> Iterator[None]:
    """Enter it before any thread starts."""
    if (count := processes_for([size for _, size in files])) < 2:
        yield
        return
    pricing.load()  # once for all of them
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (scanner,)) as pool:
        try:
            # Ctrl-C goes to them all, and is for this one to act on. They inherit the mask.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                readings = chain.from_iterable(pool.map(_read, _batches(files)))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            scanner.reading_of = _finder([path for path, _ in files], readings)
            yield
        finally:
            for child in multiprocessing.active_children():
                child.kill()  # one may be far from the end of a large file


def _finder(files: list[Path], readings: Iterator[Reading | None]) -> Callable[[Path], Reading | None]:
    """The scanner passes over the files of a folder that an adapter reads as a whole."""
    ahead, pairs = set(files), zip(files, readings, strict=True)

    def reading_of(path: Path) -> Reading | None:
        while path in ahead:
            file, reading = next(pairs)
            ahead.discard(file)
            if file == path:
                return reading
        return None

    return reading_of


def _batches(files: Sequence[tuple[Path, int]]) -> Iterator[list[Path]]:
    batch, total = [], 0
    for number, (path, size) in enumerate(files, 1):
        batch.append(path)
        total += size
        if total >= _BATCH_BYTES or len(batch) == _BATCH_FILES or number == len(files):
            yield batch
            batch, total = [], 0


def _begin(scanner: Scanner) -> None:
    global _scanner
    _scanner = scanner
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """It may be killed with no chance to end this one."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _read(files: list[Path]) -> list[Reading | None]:
    return [_scanner.read_apart(file) for file in files]
