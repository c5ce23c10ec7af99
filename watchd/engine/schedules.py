"""The firing that each scheduled task is waiting for. It is stored, so a restart neither loses nor repeats one."""

from collections.abc import Callable, Iterator

from watchd.runs import identity, lifecycle
from watchd.runs.downtime import Downtime
from watchd.runs.identity import Catalog
from watchd.runs.record import Identity, RunRecord
from watchd.store.key_values import KeyValues
from watchd.units import timestamp

_SCOPE = "schedules"
_EARLY_S = 30  # the scheduler's clock may be ahead of watchd's


class Schedules:
    def __init__(self, catalog: Catalog, key_values: KeyValues, now: float) -> None:
        self._catalog, self._key_values = catalog, key_values
        self._schedules = {name: task.schedule for name, task in catalog.tasks.items() if task.schedule}
        self._due: dict[str, float] = {}
        self._stored = stored = key_values.read(_SCOPE)
        key_values.write(_SCOPE, dict.fromkeys(stored.keys() - self._schedules.keys()))
        for name, schedule in self._schedules.items():
            if name in stored and stored[name]["version"] == schedule.version:
                self._due[name] = stored[name]["due"]
            else:  # a new schedule promises nothing about the past
                self._await(name, schedule.after(now))

    def read_again(self) -> None:
        """Another node has seen a firing come, or go missing."""
        self._stored = self._key_values.read(_SCOPE)
        for name, stored in self._stored.items():
            if name in self._schedules and stored["version"] == self._schedules[name].version:
                self._due[name] = stored["due"]

    def note(self, run: RunRecord, now: float) -> bool:
        """Whether the run, or its latest turn, has just appeared for a scheduled task."""
        who, schedule = run.identity, self._schedules.get(run.task or "")
        if not (who.task and schedule) or who.missed or run.service or who.fired_turn == run.turn.number:
            return False
        if not identity.can_claim(run, self._catalog.task_of(run)):
            return False  # someone's chat in the same folder is not the scheduled job
        identity.count_as_firing(run)
        if (due := self._due[who.task]) - now <= min(_EARLY_S, schedule.grace):
            self._await(who.task, schedule.after(max(due, now)))
        return True

    def missed(
        self, now: float, downtime_at: Callable[[str | None], Downtime], sees_to: Callable[[str], bool]
    ) -> Iterator[RunRecord]:
        """A run for each firing whose grace is over. Of those that passed while watchd was down, only the last."""
        for name, schedule in self._schedules.items():
            task, due = self._catalog.tasks[name], self._due[name]
            if now < due + schedule.grace or not sees_to(name):
                continue
            if (downtime := downtime_at(task.node)).uptime(due, now) < schedule.grace + schedule.clock_change(due):
                continue
            while (following := schedule.after(due)) <= now and not downtime.uptime(due, following):
                due = following
            self._await(name, following)
            unseen = downtime.uptime(due - _EARLY_S, now) < now - due + _EARLY_S - 0.001
            runtime = (task.match and task.match.runtime) or "schedule"
            who = Identity(runtime, "schedule", due, named_task=name, task=name, missed=True, unseen=unseen)
            yield lifecycle.new_run(f"{name}@{timestamp(due).replace('.000', '')}", who, now)

    def _await(self, name: str, due: float) -> None:
        awaited = {"version": self._schedules[name].version, "due": due}
        self._key_values.swap(_SCOPE, name, self._stored.get(name), awaited)
        self._due[name], self._stored[name] = due, awaited
