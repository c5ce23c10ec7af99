"""Keeps the table of open runs up to date, and asks it. An answer includes what this transaction has changed."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from typing import Any, TypeVar

from watchd.runs.record import RunRecord
from watchd.store.open_runs import OpenRun, OpenRunRows, Which

T = TypeVar("T")
Tally = Counter[tuple[str | None, str, int]]  # by task, state and flags
ALL = Which()
_RECOUNT_S = 10
_ANSWERS_KEPT = 10_000


class OpenRuns:
    def __init__(self, rows: OpenRunRows, renew: Callable[[RunRecord], tuple[OpenRun | None, OpenRun | None]]) -> None:
        """`renew` gives a run's row as it was stored, and as it should be now."""
        self._rows, self._renew = rows, renew
        self._noted: dict[str, RunRecord] = {}
        self._answers: dict[Hashable, Any] = {}
        self._flagged: dict[tuple[int, int], int] = {}
        self._tally: Tally | None = None
        self._at_most, self._counted_at = 0, 0.0  # how many are open
        self.states_changed = False  # for the brake

    def note(self, run: RunRecord) -> None:
        """Call it whenever the run may have changed. The work is put off until someone asks."""
        self._noted[run.id] = run

    def forget(self) -> None:
        """After a failed commit, and whenever another node may have committed."""
        self._noted, self._answers, self._flagged, self._tally = {}, {}, {}, None

    @property
    def table(self) -> OpenRunRows:
        self.update()
        return self._rows

    def update(self) -> None:
        if not self._noted:
            return
        noted, self._noted = self._noted, {}
        changes = [(old, new) for old, new in map(self._renew, noted.values()) if old != new]
        self._rows.save([new for _, new in changes if new], [old.id for old, new in changes if old and not new])
        for old, new in changes:
            self._answers.clear()
            flipped = (old.flags if old else 0) ^ (new.flags if new else 0)
            self._flagged = {key: count for key, count in self._flagged.items() if not key[0] & flipped}
            self._at_most += old is None
            self.states_changed |= (old and old.state) != (new and new.state)
            for row, more in ((old, -1), (new, 1)):
                if row and self._tally is not None:
                    self._tally[key := (row.task, row.state, row.flags)] += more
                    if not self._tally[key]:
                        del self._tally[key]

    def ask(self, question: Callable[..., T], *arguments: Hashable) -> T:
        """A method of the table, for what is asked often. The answer is kept until a row changes."""
        self.update()
        if (key := (question, arguments)) not in self._answers:
            if len(self._answers) >= _ANSWERS_KEPT:
                self._answers.clear()
            self._answers[key] = question(self._rows, *arguments)
        answer: T = self._answers[key]
        return answer

    def count(self, which: Which, most: int) -> int:
        return self.ask(OpenRunRows.count, which, most)

    def count_flagged(self, flag: int, most: int) -> int:
        """It goes through every run that has any flag, so the answer is kept until this one changes."""
        self.update()
        if (flag, most) not in self._flagged:
            self._flagged[flag, most] = self._rows.count(Which(flag), most)
        return self._flagged[flag, most]

    def tally(self) -> Tally:
        self.update()
        if self._tally is None:
            self._tally = Counter(self._rows.tally(ALL))
        return self._tally

    def may_have(self, states: Collection[str], runs: int) -> bool:
        """False only if fewer are known to be in those states, without asking the database."""
        return self._rows.is_shared or sum(n for (_, state, _), n in self.tally().items() if state in states) >= runs

    def room(self, limit: int, wanted: int, now: float) -> int:
        """For how many of that many more. Counting takes long, so it is done only now and then, or near the limit."""
        if self._at_most + len(self._noted) + wanted > limit or abs(now - self._counted_at) > _RECOUNT_S:
            self._at_most, self._counted_at = self.table.count(ALL, limit), now
        return max(0, min(wanted, limit - self._at_most))

    def processes(self, local_to: str | None, worker: str | None) -> list[tuple[str, str, int, int, float | None]]:
        """Those that have not left, each as its run's id, given id and flags, its pid and its birth."""
        return self.ask(_processes, local_to, worker)


def _processes(rows: OpenRunRows, *where: str | None) -> list[tuple[str, str, int, int, float | None]]:
    runs = [(name, flags, json.loads(data)) for name, flags, data in rows.with_processes(*where)]
    return [(name, given_id, flags, pid, born) for name, flags, (given_id, living) in runs for pid, born in living]
