"""What is asked about the open runs all together, answered without reading their records."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from watchd.store.records import Records

# The flags are stored, so their values must stay.
FOR_A_PERSON, UP, ALERT = 1, 2, 4
INCIDENT, EXECUTING = 8, 16
UNSETTLED = 32  # it has stopped, and has no result yet
ABOUT_TO_FAIL = 64  # it has ended in error, and its outcome is being checked
MISSED = 128  # it stands for a firing that has not appeared
USES_ITS_PROCESSES = 256
UNFINISHED, DECIDING = 512, 1024  # only of a worker's runs
APPROVED = 2048  # its action is, and has not ended
SUSPENDED = 4096  # one of its processes is


class OpenRun(NamedTuple):
    id: str
    task: str | None
    state: str
    since: float  # when it entered the state
    flags: int
    lag: float | None  # of a failure that can show an outage: how old it was when watchd read it
    node: str | None  # the one that must hold it
    local_to: str | None  # the node whose host it is on
    worker: str | None  # its key
    processes: str | None  # JSON: the pid and birth of each that has not left
    need: str | None  # JSON: why it needs a person, and its place among those that do
    words: str  # what a search finds it by
    turns: str  # what the table of turns has of it


class Which(NamedTuple):
    """Some of the open runs. The defaults choose them all."""

    flags: int = 0  # any of these
    tasks: tuple[str | None, ...] = ()  # one task or none
    state: str = ""
    worker: str = ""
    node: str = ""
    words: tuple[str, ...] = ()


COLUMNS = ", ".join(f"open_runs.{name}" for name in OpenRun._fields)
_SAVE = (
    f"INSERT INTO open_runs ({', '.join(OpenRun._fields)}) VALUES ({', '.join('?' * len(OpenRun._fields))}) "
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in OpenRun._fields[1:])}"
)


def _among(states: Collection[str]) -> str:
    return f"state IN ({', '.join('?' * len(states))})"


class OpenRunRows(Records):
    def save(self, changed: Sequence[OpenRun], closed: Sequence[str]) -> None:
        self._for_each(_SAVE, [tuple(each) for each in changed])
        self._for_each("DELETE FROM open_runs WHERE id = ?", [(name,) for name in closed])

    def _where(self, which: Which) -> tuple[str, list[Any]]:
        task = "task || ''" if which.flags else "task"  # few have flags, but SQLite would go through all of the task's
        equal = {"state": which.state, "worker": which.worker, "node": which.node, task: (*which.tasks, "")[0]}
        terms, values = [f"{name} = ?" for name in equal if equal[name]], [*filter(None, equal.values())]
        if which.tasks == (None,):
            terms.append("task IS NULL")
        if which.flags:  # the first test is what lets the index be used
            terms.append(f"flags > 0 AND flags & {which.flags:d} > 0")
        terms += [f"{'strpos' if self.is_shared else 'instr'}(words, ?) > 0"] * len(which.words)
        return " AND ".join(terms) or "TRUE", [*values, *which.words]

    def rows(self, which: Which) -> list[OpenRun]:
        where, values = self._where(which)
        return [OpenRun(*row) for row in self._ask(f"SELECT {COLUMNS} FROM open_runs WHERE {where}", *values)]

    def after(self, which: Which, name: str, limit: int) -> Sequence[tuple[str, str | None]]:
        """The next ids, each with its node."""
        where, values = self._where(which)
        query = f"SELECT id, node FROM open_runs WHERE {where} AND id > ? ORDER BY id LIMIT ?"
        return self._ask(query, *values, name, limit)

    def latest(self, which: Which, *, skip: int, limit: int) -> list[str]:
        """The ids of those that entered their state last."""
        where, values = self._where(which)
        query = f"SELECT id FROM open_runs WHERE {where} ORDER BY since DESC, id LIMIT ? OFFSET ?"
        return [name for (name,) in self._ask(query, *values, limit, skip)]

    def tally(self, which: Which) -> dict[tuple[str | None, str, int], int]:
        """How many there are of each task, state and flags."""
        where, values = self._where(which)
        query = f"SELECT task, state, flags, count(*) FROM open_runs WHERE {where} GROUP BY task, state, flags"
        return {(task, state, flags): count for task, state, flags, count in self._ask(query, *values)}

    def count(self, which: Which, most: int) -> int:
        """Counting stops at `most`."""
        where, values = self._where(which)
        return self._count(where, *values, most)

    def count_in(self, states: Collection[str], since: float, most: int) -> int:
        """Of those that entered one of the states then or later."""
        return self._count(f"{_among(states)} AND since >= ?", *states, since, most)

    def _count(self, where: str, *values: object) -> int:
        return int(self._ask(f"SELECT count(*) FROM (SELECT 1 FROM open_runs WHERE {where} LIMIT ?) it", *values)[0][0])

    def entered_at(self, states: Collection[str], since: float, most: int) -> list[float]:
        """The latest times at which runs entered one of the states, earliest first."""
        query = "SELECT since FROM open_runs WHERE state = ? AND since >= ? ORDER BY since DESC LIMIT ?"
        return sorted(at for state in states for (at,) in self._ask(query, state, since, most))[-most:]

    def new_failures(self, states: Collection[str], since: float, longest_lag: float) -> list[OpenRun]:
        """The earliest first."""
        query = f"SELECT {COLUMNS} FROM open_runs WHERE {_among(states)} AND since >= ? AND lag < ? ORDER BY since"
        return [OpenRun(*row) for row in self._ask(query, *states, since, longest_lag)]

    def with_processes(self, local_to: str | None, worker: str | None) -> Sequence[tuple[str, int, str]]:
        """The id, flags and processes of a worker's runs, or else of those on that node's host."""
        query = "SELECT id, flags, processes FROM open_runs WHERE processes IS NOT NULL AND "
        if worker:
            return self._ask(f"{query} worker = ?", worker)
        if local_to:
            return self._ask(f"{query} local_to = ? AND worker IS NULL", local_to)
        return self._ask(f"{query} local_to IS NULL AND worker IS NULL")

    def needs(self) -> Sequence[tuple[str, str | None, str]]:
        """The id, task and need of each run that has one."""
        where, _ = self._where(Which(INCIDENT | ALERT))
        return self._ask(f"SELECT id, task, need FROM open_runs WHERE {where} AND need IS NOT NULL")

    def count_by_worker(self) -> dict[str, tuple[int, int]]:
        """How many runs each has, and how many of those are unfinished."""
        unfinished = f"sum(CASE WHEN flags & {UNFINISHED} > 0 THEN 1 ELSE 0 END)"
        query = f"SELECT worker, count(*), {unfinished} FROM open_runs WHERE worker IS NOT NULL GROUP BY worker"
        return {worker: (count, some) for worker, count, some in self._ask(query)}

    def unfinished_tasks(self, local_to: str) -> list[str | None]:
        query = "SELECT DISTINCT task FROM open_runs WHERE local_to = ? AND state NOT IN ('complete', 'ended')"
        return [task for (task,) in self._ask(query, local_to)]
