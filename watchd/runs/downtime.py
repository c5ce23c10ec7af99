"""When watchd was not looking. That time counts toward no window, heartbeat or grace."""

from collections.abc import Iterable
from dataclasses import dataclass, field

LONGEST_GAP_S = 2  # ticks come far more often, so a longer gap means that watchd was stopped or suspended
CATCH_UP_S = 3  # senders try again each second
_KEPT = 200


@dataclass
class Downtime:
    periods: list[tuple[float, float]] = field(default_factory=list)

    @property
    def latest(self) -> tuple[float, float]:
        return self.periods[-1] if self.periods else (0, 0)

    @property
    def caught_up_at(self) -> float:
        """By then, watchd has heard of the runs that came while it was down."""
        return self.latest[1] + CATCH_UP_S

    def add(self, start: float, end: float) -> None:
        if self.periods and start <= self.periods[-1][1]:
            start = min(start, self.periods.pop()[0])
        self.periods = [*self.periods[-_KEPT:], (start, end)]

    def joined(self, others: Iterable[tuple[float, float]]) -> "Downtime":
        both = Downtime()
        for start, end in sorted([*self.periods, *others]):
            both.add(start, max(end, both.latest[1]))
        return both

    def after_uptime(self, start: float, seconds: float) -> float:
        """When watchd will have looked for that long, if it is down no more."""
        end = start + seconds
        for first, last in self.periods:
            if first < end and last > start:
                end += last - max(first, start)
        return end

    def uptime(self, start: float, end: float) -> float:
        """Seconds that watchd was looking."""
        seconds = end - start
        for first, last in reversed(self.periods):
            if last <= start:
                break
            seconds -= max(0, min(last, end) - max(first, start))
        return max(0, seconds)
