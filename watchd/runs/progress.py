"""A run's progress against its cost, in a bounded number of points."""

from dataclasses import dataclass, field

_POINTS = 32


@dataclass(slots=True)
class ProgressChart:
    points: list[tuple[float, float, float]] = field(default_factory=list)  # time, progress, dollars
    stride: int = 1
    pending: int = 0

    def add(self, at: float, gain: float, cost_usd: float | None) -> None:
        """The last point is always the latest. When there are too many, every other one goes."""
        point = (round(at, 1), gain + (self.points[-1][1] if self.points else 0), round(cost_usd or 0, 6))
        if self.pending:
            self.points.pop()
        self.points.append(point)
        self.pending = (self.pending + 1) % self.stride
        if len(self.points) >= _POINTS and not self.pending:
            self.points, self.stride = self.points[1::2], self.stride * 2
