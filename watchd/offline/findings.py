"""What went wrong in a recorded run along the way, which its last verdict may no longer show."""

from dataclasses import dataclass
from typing import NamedTuple

from watchd.events import NEEDS_PERSON
from watchd.rules.summary import step_name
from watchd.runs import cost
from watchd.runs.record import RunRecord


class Spent(NamedTuple):
    usd: float = 0
    tokens: int = 0
    unpriced_calls: int = 0

    def plus(self, other: "Spent", sign: int = 1) -> "Spent":
        return Spent._make(max(0, mine + sign * its) for mine, its in zip(self, other, strict=True))


_NOTHING = Spent()


@dataclass(slots=True)
class Findings:
    loop: str | None = None  # the step that it repeated
    looped_s: float = 0
    stuck_s: float = 0
    person_s: float = 0  # waiting for one
    unknown_s: float = 0
    # Since the last progress: where it looped, and where it was only stuck or overspent.
    on_loops: Spent = _NOTHING
    without_progress: Spent = _NOTHING

    _turn: int = 0
    _gains: int = 0
    _counted: Spent = _NOTHING

    def note_verdict(self, run: RunRecord) -> None:
        assert run.verdict and run.window
        alerts = run.verdict.alerts
        if "repeating" in alerts:
            self.loop = self.loop or step_name(run.window)
            self.on_loops = self.on_loops.plus(self._count(run))
        elif run.verdict.state == "stuck" or "spend_without_progress" in alerts:
            self.without_progress = self.without_progress.plus(self._count(run))

    def note_event(self, run: RunRecord) -> None:
        if self._gains != run.progress.gains or self._turn != run.turn.number:
            self._turn, self._gains = run.turn.number, run.progress.gains
            if not cost.is_routine(run):
                self._counted = _spent(run)

    def note_time(self, run: RunRecord, seconds: float) -> None:
        """The run's verdict stood for that long."""
        assert run.verdict and run.window
        state, wait = run.verdict.state, run.window.dependency
        self.looped_s += seconds if "repeating" in run.verdict.alerts and state != "uncertain" else 0
        self.stuck_s += seconds if state == "stuck" else 0
        self.person_s += seconds if wait and wait.kind in NEEDS_PERSON else 0
        self.unknown_s += seconds if "reachability_unknown" in run.verdict.reasons else 0

    def _count(self, run: RunRecord) -> Spent:
        earlier, self._counted = self._counted, _spent(run)
        return self._counted.plus(earlier, -1)


def _spent(run: RunRecord) -> Spent:
    """A running total does not say when its money went, so only the calls count."""
    totals = run.cost.totals
    return Spent(run.cost.calls_usd, (totals.input_tokens or 0) + (totals.output_tokens or 0), totals.unpriced_calls)
