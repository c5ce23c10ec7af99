"""When runs have worked in each directory, and the latest turn of each task to be complete."""

from collections.abc import Sequence
from typing import NamedTuple

from watchd.store.records import Records

LIVE = 1e18  # stands for the end of a turn that has none yet
_APART = "run <> ? AND run <> ? AND coalesce(retry_of, '') <> ?"  # a run and its retry do one piece of work
_IN_PLACE = f"SELECT 1 FROM turns WHERE directory = ? AND task = ? AND {_APART} AND ended_at > ?"
_SAVE = """
    INSERT INTO turns (run, directory, task, retry_of, began_at, ended_at) VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (run, directory, task) DO UPDATE
    SET retry_of = excluded.retry_of, began_at = excluded.began_at, ended_at = excluded.ended_at
"""
_COMPLETE = """
    INSERT INTO completions (task, token, node, run, retry_of, began_at) VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (task, token, node) DO UPDATE
    SET run = excluded.run, retry_of = excluded.retry_of, began_at = excluded.began_at
"""
_REWOUND_S = 7 * 86400  # the order of older turns decides nothing any more


class Turn(NamedTuple):
    run: str
    directory: str
    task: str
    retry_of: str | None
    began_at: float
    ended_at: float


class Completion(NamedTuple):
    run: str
    retry_of: str | None
    began_at: float


def _apart_from(turn: Turn) -> tuple[str, str, str]:
    return turn.run, turn.retry_of or "", turn.run


class Turns(Records):
    def save(self, ended: Sequence[tuple[float, str]], current: Sequence[Turn]) -> None:
        """`ended` has a time and a run whose earlier turns end then, if they have not."""
        self._for_each(f"UPDATE turns SET ended_at = ? WHERE run = ? AND ended_at = {LIVE}", ended)
        self._for_each(_SAVE, [tuple(each) for each in current])

    def beside(self, turn: Turn, since: float) -> tuple[bool, bool]:
        """Whether another run of its task has been live in its directory since then, and whether one began since."""
        values = turn.directory, turn.task, *_apart_from(turn), since
        query = f"SELECT EXISTS ({_IN_PLACE}), EXISTS ({_IN_PLACE} AND began_at > ?)"
        live, began = self._ask(query, *values, *values, since)[0]
        return bool(live), bool(began)

    def tasks_beside(self, turn: Turn, since: float) -> list[str]:
        """Those of the other runs that have been live in its directory since then."""
        query = f"SELECT DISTINCT task FROM turns WHERE directory = ? AND ended_at >= ? AND {_APART}"
        return [task for (task,) in self._ask(query, turn.directory, since, *_apart_from(turn))]

    def latest_complete(self, task: str, token: str) -> Completion | None:
        query = "SELECT run, retry_of, began_at FROM completions WHERE task = ? AND token = ? ORDER BY began_at DESC"
        return next((Completion(*row) for row in self._ask(query, task, token)), None)

    def save_complete(self, task: str, token: str, node: str, turn: Completion) -> None:
        self._for_each(_COMPLETE, [(task, token, node, *turn)])

    def rewind(self, seconds: float, now: float) -> None:
        """The clock has stepped back."""
        statement = (
            "UPDATE turns SET began_at = began_at - ?, ended_at = ended_at - ? WHERE ended_at > ? AND ended_at < ?"
        )
        self._for_each(statement, [(seconds, seconds, now - _REWOUND_S, LIVE)])
        self._for_each("UPDATE turns SET began_at = began_at - ? WHERE ended_at = ?", [(seconds, LIVE)])
        self._for_each("UPDATE completions SET began_at = began_at - ?", [(seconds,)])
