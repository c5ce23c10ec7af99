"""The open runs, held in memory with what is asked of them all the time, so that no page or decision sorts them."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable
from math import inf, nextafter

from watchd.events import NEEDS_PERSON
from watchd.privacy.redactor import Redactor
from watchd.runs.names import searchable
from watchd.runs.record import RunRecord
from watchd.store.closed_runs import ALERT
from watchd.tasks.recovery import FAILING
from watchd.views import BY_ATTENTION

_RANKS = {state: rank for rank, state in enumerate(BY_ATTENTION)}
SortKey = tuple[int, float, str]  # the worst state first, then the latest to enter its state, then the run's id
FOR_A_PERSON, UP = "waiting_for_person", "up"


def _groups_of(run: RunRecord) -> tuple[str, ...]:
    """What pages count it under, and find it by: its state, and perhaps `FOR_A_PERSON`, `UP` and `ALERT`."""
    assert run.verdict
    wait = run.window.dependency if run.window and run.verdict.state == "waiting" else None
    more = {
        FOR_A_PERSON: wait and wait.kind in NEEDS_PERSON,
        UP: run.verdict.state == "working" and "service_up" in run.verdict.reasons,
        ALERT: run.verdict.alerts or is_past_its_cap(run),
    }
    return (run.verdict.state, *(group for group, holds in more.items() if holds))


def is_past_its_cap(run: RunRecord) -> bool:
    return run.cap.reached is not None and not run.stopped


class OpenRuns:
    def __init__(self) -> None:
        self.runs: dict[str, RunRecord] = {}
        self.wake: dict[str, float] = {}  # when each is next to be judged
        self.failing: set[str] = set()
        self.about_to_fail: set[str] = set()  # they have ended in error, and their outcome is being checked
        self.last_failure_at = 0.0
        self.in_incident: set[str] = set()
        self.of_worker: dict[str, set[str]] = {}  # by its key
        self._worker_of: dict[str, str] = {}
        self.order: list[SortKey] = []  # that of the status page
        self.places: dict[str, SortKey] = {}
        self.groups: dict[str, tuple[str | None, tuple[str, ...]]] = {}  # each run's, after its task
        self.of_task: dict[str | None, Counter[str]] = {}  # how many of its runs are in each group
        self.with_alert: set[str] = set()
        self._texts: dict[str, str] = {}  # a page repeats its search every few seconds

    def add(self, run: RunRecord) -> None:
        self.runs[run.id] = run
        self._texts.pop(run.id, None)
        if (worker := run.identity.worker) and self._worker_of.get(run.id) != worker.key:
            self._leave_worker(run.id)
            self._worker_of[run.id] = worker.key
            self.of_worker.setdefault(worker.key, set()).add(run.id)

    def _leave_worker(self, name: str) -> None:
        if key := self._worker_of.pop(name, None):
            self.of_worker[key].discard(name)
            if not self.of_worker[key]:
                del self.of_worker[key]

    def put(self, run: RunRecord) -> None:
        """Call it again whenever the run's verdict or incident may have changed."""
        self.add(run)
        (self.in_incident.add if run.incident else self.in_incident.discard)(run.id)
        verifying_an_error = run.ended == "error" and run.verdict and "verifying" in run.verdict.reasons
        (self.about_to_fail.add if verifying_an_error else self.about_to_fail.discard)(run.id)
        if run.verdict and (grouped := (run.task, _groups_of(run))) != self.groups.get(run.id):
            self._ungroup(run.id)
            self.groups[run.id] = grouped
            self.of_task.setdefault(run.task, Counter()).update(grouped[1])
            if ALERT in grouped[1]:
                self.with_alert.add(run.id)
        if run.verdict and (place := (_RANKS[run.verdict.state], -run.verdict_at, run.id)) != self.places.get(run.id):
            self._unplace(run.id)
            self.places[run.id] = place
            insort(self.order, place)
            if run.verdict.state not in FAILING:
                self.failing.discard(run.id)
            elif run.id not in self.failing:
                self.failing.add(run.id)
                self.last_failure_at = max(self.last_failure_at, run.verdict_at)

    def drop(self, name: str) -> None:
        self.runs.pop(name, None)
        self.wake.pop(name, None)
        self._texts.pop(name, None)
        self.failing.discard(name)
        self.about_to_fail.discard(name)
        self.in_incident.discard(name)
        self._leave_worker(name)
        self._unplace(name)
        self._ungroup(name)

    def _ungroup(self, name: str) -> None:
        self.with_alert.discard(name)
        if name in self.groups:
            task, groups = self.groups.pop(name)
            self.of_task[task].subtract(groups)
            if not self.of_task[task].total():
                del self.of_task[task]

    def _unplace(self, name: str) -> None:
        if place := self.places.pop(name, None):
            del self.order[bisect_left(self.order, place)]

    def searchable(self, name: str, hasher: Redactor) -> str:
        if name not in self._texts:
            self._texts[name] = searchable(self.runs[name], hasher)
        return self._texts[name]

    def positions(self, state: str, since: float = -inf) -> range:
        """Where in the order the runs stand that are in that state, and entered it then or later."""
        rank = _RANKS.get(state, -1)
        return range(bisect_left(self.order, (rank,)), bisect_left(self.order, (rank, nextafter(-since, inf))))

    def count(self, states: Iterable[str], since: float = -inf) -> int:
        return sum(len(self.positions(state, since)) for state in states)

    def entered(self, states: Iterable[str], since: float) -> list[RunRecord]:
        return [self.runs[self.order[at][-1]] for state in states for at in self.positions(state, since)]
