"""The open runs in the order of the status page, kept up as verdicts change so that a page view sorts nothing."""

from bisect import bisect_left, insort

from watchd.runs.record import RunRecord
from watchd.views import BY_ATTENTION

_RANKS = {state: rank for rank, state in enumerate(BY_ATTENTION)}
Place = tuple[int, float, str]  # the worst state first, then the latest to enter its state, then the run's id


class StatusOrder:
    def __init__(self) -> None:
        self.order: list[Place] = []
        self.places: dict[str, Place] = {}

    def put(self, run: RunRecord) -> None:
        place = (_RANKS[run.verdict.state], -run.verdict_at, run.id) if run.verdict else None
        if place and place != self.places.get(run.id):
            self.remove(run.id)
            self.places[run.id] = place
            insort(self.order, place)

    def remove(self, name: str) -> None:
        if place := self.places.pop(name, None):
            del self.order[bisect_left(self.order, place)]

    def positions(self, state: str) -> range:
        """Where in the order the runs in that state stand."""
        rank = _RANKS.get(state, -1)
        return range(bisect_left(self.order, (rank,)), bisect_left(self.order, (rank + 1,)))

    def counts(self) -> dict[str, int]:
        return {state: count for state in BY_ATTENTION if (count := len(self.positions(state)))}
