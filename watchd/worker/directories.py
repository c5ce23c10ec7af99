"""Finds the directories that hang, among those in which this host's runs work.

An agent hangs with its directory, and would look stuck or dead. Its task may have no probe that touches the directory,
so the mounts are asked on a schedule.
"""

import math
import time
from collections.abc import Iterable
from pathlib import Path, PurePath

import psutil

from watchd.adapter.bounded import Recent
from watchd.system import paths
from watchd.tasks.task import Task

_EVERY_S = 5
_IN_USE_S = 86400  # then a mount is let be, so that it can be unmounted for lack of use
_FOLDERS = 10_000


class Directories:
    def __init__(self) -> None:
        # Both hold every folder that leads to a directory.
        self._of_tasks: set[str] = set()
        self._of_runs: Recent[str, float] = Recent(_FOLDERS)  # until when
        self._asked_at = self._first_asked_at = -math.inf

    def configure(self, tasks: Iterable[Task]) -> None:
        named = (each for task in tasks for each in (task.workdir, task.match and task.match.workdir) if each)
        self._of_tasks = {folder for each in named for folder in _folders(each)}

    def note(self, directory: str | Path) -> None:
        for folder in _folders(directory):
            self._of_runs.put(folder, time.monotonic() + _IN_USE_S)

    def look(self) -> dict[str, str] | None:
        """An error for each folder that hangs. None after a start, while that cannot be told yet. It never waits."""
        now = time.monotonic()
        if now >= self._asked_at + _EVERY_S:
            self._asked_at = now
            for mount in filter(self._is_used, {each.mountpoint for each in psutil.disk_partitions(all=True)}):
                paths.ask_soon(mount)
        if self._first_asked_at == -math.inf:
            self._first_asked_at = now
            return None
        waiting = {folder: age_s for folder, age_s in paths.unanswered().items() if self._is_used(folder)}
        hung = {folder for folder, age_s in waiting.items() if age_s >= paths.HUNG_S}
        if not hung and now < self._first_asked_at + 2 * paths.HUNG_S and max(waiting.values(), default=0) > 0.1:
            return None  # or a restart would end an outage that goes on
        outermost = (folder for folder in sorted(hung) if hung.isdisjoint(_folders(folder)[1:]))
        return {folder: f"the directory {folder} does not answer" for folder in outermost}

    def _is_used(self, folder: str) -> bool:
        return folder in self._of_tasks or time.monotonic() < (self._of_runs.get(folder) or 0)


def _folders(directory: str | Path) -> list[str]:
    return [str(each) for each in (PurePath(directory), *PurePath(directory).parents)]
