"""Which runs work in which directory, and when, so that one run is not judged by another's work."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from math import inf
from pathlib import Path

from watchd.runs import outcome, progress
from watchd.runs.identity import Catalog, directory_of, first_directory_of
from watchd.runs.record import KEPT, Others, RunRecord
from watchd.tasks.probes import GitProgress

_Directory = tuple[str, Path | None]  # after its host, as one path is another directory on each
_Place = tuple[_Directory, str]  # with a task


@dataclass(frozen=True, slots=True)
class _Turn:
    run: str
    retry_of: str | None
    began_at: float
    ended_at: float  # infinity while it is live

    def is_apart_from(self, run: RunRecord) -> bool:
        """A run and its retry do one piece of work."""
        return run.id not in (self.run, self.retry_of) and run.identity.retry_of != self.run


@dataclass
class _TaskInDirectory:
    runs: set[str] = field(default_factory=set)  # the open ones
    live: dict[str, _Turn] = field(default_factory=dict)  # in the order of their beginning
    ended: dict[str, _Turn] = field(default_factory=dict)  # the latest few

    def latest(self, run: RunRecord) -> Iterator[_Turn]:
        turns = chain(islice(reversed(self.live.values()), KEPT), self.ended.values())
        return (turn for turn in turns if turn.is_apart_from(run))


class OtherRuns:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._changed: dict[str, RunRecord] = {}
        self._directories: dict[_Directory, dict[str, _TaskInDirectory]] = {}
        self._places: dict[str, list[_Place]] = {}  # where each run is, and then where it was before it moved
        self._completed: dict[tuple[str | None, str], _Turn] = {}  # the complete turn that began last

    def note(self, run: RunRecord) -> None:
        """Call it whenever the run has changed. The work is put off until someone asks."""
        self._changed[run.id] = run

    def note_verdict(self, run: RunRecord) -> bool:
        """Whether the run is now the latest of its task to be complete."""
        self.note(run)
        if not (run.task and run.verdict and run.verdict.state == "complete"):
            return False
        series = _series_of(run)
        if news := series not in self._completed or run.began_at > self._completed[series].began_at:
            self._completed[series] = _turn_of(run)
        return news

    def has_later_complete(self, run: RunRecord) -> bool:
        turn = self._completed.get(_series_of(run))
        return turn is not None and turn.is_apart_from(run) and turn.began_at > _turn_of(run).ended_at

    def since_stop(self, run: RunRecord) -> Others:
        self.update()
        if run.id not in self._places:
            return "none"
        (directory, task), since = self._places[run.id][0], outcome.checkable_since(run)
        turns = [turn for turn in self._directories[directory][task].latest(run) if turn.ended_at > since]
        return "later" if any(turn.began_at > since for turn in turns) else "older" if turns else "none"

    def share_progress(self, run: RunRecord) -> bool:
        """Whether another run has been live, since the last reading, where it could add to this one's progress."""
        self.update()
        own = self._catalog.task_of(run)
        if run.id not in self._places or (reading := progress.current_reading(run, own)) is None:
            return False
        (directory, _), catalog = self._places[run.id][0], self._catalog.for_run(run)
        for name, place in self._directories[directory].items():
            task = catalog.tasks.get(name, catalog.defaults)
            alike = isinstance(own.progress, GitProgress) or task.progress_version == own.progress_version
            if alike and any(turn.ended_at >= reading.at for turn in place.latest(run)):
                return True
        return False

    def update(self) -> None:
        changed, self._changed = self._changed, {}
        for run in changed.values():
            turns, earlier = self._turns_of(run), self._places.pop(run.id, [])
            for (directory, task), turn in turns.items():
                here = self._directories.setdefault(directory, {}).setdefault(task, _TaskInDirectory())
                here.runs.add(run.id)
                _put(here, turn)
            if turns and not run.closed:
                self._places[run.id] = list(turns)
            for place in {*earlier, *turns}.difference(self._places.get(run.id, ())):
                self._leave(run, *place)

    def _turns_of(self, run: RunRecord) -> dict[_Place, _Turn]:
        if not run.task or run.identity.missed or run.service:
            return {}
        task, turn = self._catalog.task_of(run), _with_its_action(run)
        host = f"{worker.name} {worker.host}" if (worker := run.identity.worker) else ""
        turns = {((host, directory_of(run, task)), run.task): turn}
        if moved_at := run.identity.moved_at:
            turns.setdefault(((host, first_directory_of(run, task)), run.task), replace(turn, ended_at=moved_at))
        return turns

    def _leave(self, run: RunRecord, directory: _Directory, task: str) -> None:
        here = self._directories[directory][task]
        here.runs.discard(run.id)
        if turn := here.live.get(run.id):
            _put(here, _Turn(run.id, turn.retry_of, turn.began_at, run.timers.clock))
        if not any(each.runs for each in self._directories[directory].values()):
            del self._directories[directory]


def _series_of(run: RunRecord) -> tuple[str | None, str]:
    """Its task and its worker's token. What one token reports closes no incident of another's."""
    return run.task, run.identity.worker.name if run.identity.worker else ""


def _turn_of(run: RunRecord) -> _Turn:
    idle_since = run.liveness.contact_at if run.waits.idle else None
    ended_at = run.stopped_at or idle_since or run.timers.down_since or inf
    return _Turn(run.id, run.identity.retry_of, run.began_at, ended_at)


def _with_its_action(run: RunRecord) -> _Turn:
    """A command that watchd runs for it works in the same directory."""
    turn, running = _turn_of(run), run.incident and run.incident.executing
    return replace(turn, ended_at=inf if running else max(turn.ended_at, run.turn.command_ended_at or 0))


def _put(place: _TaskInDirectory, turn: _Turn) -> None:
    if turn.ended_at == inf:
        place.live[turn.run] = turn
        return
    place.live.pop(turn.run, None)
    place.ended[turn.run] = turn
    if len(place.ended) > KEPT:
        del place.ended[min(place.ended.values(), key=lambda each: each.ended_at).run]
