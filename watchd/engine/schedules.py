"""The firing that each scheduled task is waiting for. It is stored, so a restart neither loses nor repeats one."""

from collections.abc import Callable, Iterator

from watchd.runs.downtime import Downtime
from watchd.runs.record import RunRecord
from watchd.store.key_values import KeyValues
from watchd.tasks.schedule import missed_run
from watchd.tasks.task import Catalog, Task

_SCOPE = "schedules"


class Schedules:
    def __init__(self, catalog: Catalog, key_values: KeyValues, now: float) -> None:
        self._catalog, self._key_values = catalog, key_values
        self._schedules = {name: task.schedule for name, task in catalog.tasks.items() if task.schedule}
        self._due: dict[str, float] = {}
        stored = key_values.read(_SCOPE)
        key_values.write(_SCOPE, dict.fromkeys(stored.keys() - self._schedules.keys()))
        for name, schedule in self._schedules.items():
            if name in stored and stored[name]["version"] == schedule.version:
                self._due[name] = stored[name]["due"]
            else:  # a new schedule promises nothing about the past
                self._await(name, schedule.after(now))

    def read_again(self) -> None:
        """Another node has seen a firing come, or go missing."""
        for name, stored in self._key_values.read(_SCOPE).items():
            if name in self._schedules and stored["version"] == self._schedules[name].version:
                self._due[name] = stored["due"]

    def note(self, run: RunRecord, now: float) -> bool:
        """Whether the run, or its latest turn, has just appeared for a scheduled task."""
        schedule = self._schedules.get(run.task or "")
        if not (run.task and schedule) or run.missed or run.fired_turn == run.turn.number:
            return False
        if not self._catalog.task_of(run).takes_claims_from(run):
            return False  # someone's chat in the same folder is not the scheduled job
        run.fired_turn = run.turn.number
        self._await(run.task, schedule.awaited_after_run(self._due[run.task], now))
        return True

    def missed(self, now: float, downtime_for: Callable[[Task], Downtime]) -> Iterator[RunRecord]:
        for name, schedule in self._schedules.items():
            downtime = downtime_for(self._catalog.tasks[name])
            if (due := schedule.missed(self._due[name], now, downtime)) is not None:
                self._await(name, schedule.after(due))
                match = self._catalog.tasks[name].match
                yield missed_run(name, match.runtime if match else None, due, now, downtime)

    def _await(self, name: str, due: float) -> None:
        self._due[name] = due
        self._key_values.write(_SCOPE, {name: {"version": self._schedules[name].version, "due": due}})
