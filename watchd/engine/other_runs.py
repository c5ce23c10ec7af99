"""Which runs work in which directory, and when, so that one run is not judged by another's work."""

import hashlib
from functools import lru_cache
from pathlib import Path

from watchd.engine.run_cache import RunCache
from watchd.runs import outcome, progress
from watchd.runs.identity import Catalog, directory_of, first_directory_of
from watchd.runs.record import Others, RunRecord
from watchd.store.turns import LIVE, Completion, Turn, Turns
from watchd.tasks.probes import GitProgress


class OtherRuns:
    def __init__(self, catalog: Catalog, turns: Turns, cache: RunCache, node: str | None) -> None:
        self._catalog, self._turns, self._cache, self._node = catalog, turns, cache, node or ""
        self.forget()

    def forget(self) -> None:
        """After a failed commit, and whenever another node may have committed."""
        self._changed: dict[str, RunRecord] = {}
        self._completed: dict[tuple[str, str], Completion | None] = {}

    def note(self, run: RunRecord) -> None:
        """Call it whenever the run may have changed. The work is put off until someone asks."""
        self._changed[run.id] = run

    def note_verdict(self, run: RunRecord) -> bool:
        """Whether the run is now the latest of its task to be complete."""
        if not (run.task and run.verdict and run.verdict.state == "complete"):
            return False
        series, latest = _series_of(run), self._latest_complete(run)
        if news := latest is None or run.began_at > latest.began_at:
            self._completed[series] = latest = Completion(run.id, run.identity.retry_of, run.began_at)
            self._turns.save_complete(*series, self._node, latest)
        return news

    def has_later_complete(self, run: RunRecord) -> bool:
        if (latest := self._latest_complete(run)) is None:
            return False
        # A run and its retry do one piece of work.
        apart = run.id not in (latest.run, latest.retry_of) and run.identity.retry_of != latest.run
        return apart and latest.began_at > _ended_at(run)

    def _latest_complete(self, run: RunRecord) -> Completion | None:
        if (series := _series_of(run)) not in self._completed:
            self._completed[series] = self._turns.latest_complete(*series)
        return self._completed[series]

    def since_stop(self, run: RunRecord) -> Others:
        if (turn := self._own_turn(run)) is None:
            return "none"
        live, began = self._turns.beside(turn, outcome.checkable_since(run))
        return "later" if began else "older" if live else "none"

    def share_progress(self, run: RunRecord) -> bool:
        """Whether another run has been live, since the last reading, where it could add to this one's progress."""
        own, catalog = self._catalog.task_of(run), self._catalog.for_run(run)
        if (turn := self._own_turn(run)) is None or (reading := progress.current_reading(run, own)) is None:
            return False

        def adds_to_it(task: str) -> bool:
            same = catalog.tasks.get(task, catalog.defaults).progress_version == own.progress_version
            return same or isinstance(own.progress, GitProgress)

        # The first question ends at the first run that it finds. The second reads all that are live there.
        of_its_task = adds_to_it(turn.task) and self._turns.beside(turn, reading.at)[0]
        return of_its_task or any(map(adds_to_it, self._turns.tasks_beside(turn, reading.at)))

    def _own_turn(self, run: RunRecord) -> Turn | None:
        self.update()
        return None if run.closed else next(iter(self._turns_of(run)), None)

    def update(self) -> None:
        changed, self._changed = self._changed, {}
        ended, current = [], []
        for run in changed.values():
            row, turns = self._cache.row_of(run), self._turns_of(run)
            if (stored := repr([turn[1:] for turn in turns]) if turns else "") != row.turns:
                ended += [(run.timers.clock, run.id)] if row.turns else []
                current += turns
                row.turns = stored
        self._turns.save(ended, current)

    def _turns_of(self, run: RunRecord) -> list[Turn]:
        """Where it is, and then where it was before it moved."""
        if not run.task or run.identity.missed or run.service:
            return []
        who, task = run.identity, self._catalog.task_of(run)
        host = f"{who.worker.name} {who.worker.host}" if who.worker else ""
        # A command that watchd runs for it works in the same directory.
        running = run.incident and run.incident.executing
        ended_at = LIVE if running else max(_ended_at(run), run.turn.command_ended_at or 0)
        ended_at = run.timers.clock if run.closed and ended_at == LIVE else ended_at
        turn = Turn(run.id, _name(host, directory_of(run, task)), run.task, who.retry_of, run.began_at, ended_at)
        if who.moved_at and (first := _name(host, first_directory_of(run, task))) != turn.directory:
            return [turn, turn._replace(directory=first, ended_at=who.moved_at)]
        return [turn]


@lru_cache(4096)
def _name(host: str, directory: Path | None) -> str:
    """One path is another directory on each host. A hash is short enough for any index."""
    return hashlib.blake2b(ascii((host, str(directory))).encode(), digest_size=8).hexdigest()


def _series_of(run: RunRecord) -> tuple[str, str]:
    """Its task and its worker's token. What one token reports closes no incident of another's."""
    return run.task or "", run.identity.worker.name if run.identity.worker else ""


def _ended_at(run: RunRecord) -> float:
    idle_since = run.liveness.contact_at if run.waits.idle else None
    return run.stopped_at or idle_since or run.timers.down_since or LIVE
