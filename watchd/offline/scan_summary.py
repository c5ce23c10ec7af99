"""What went wrong in a replayed run along the way, which its last verdict may no longer show."""

from dataclasses import dataclass

from watchd.rules.summary import step_name
from watchd.runs.record import RunRecord


@dataclass(slots=True)
class ScanSummary:
    loop: str | None = None  # the step that it repeated
    looped_s: float = 0
    stuck_s: float = 0
    waited_s: float = 0
    unknown_s: float = 0
    # Spent in the stretches without progress in which it looped, was stuck or overspent.
    idle_tokens: int = 0
    idle_cost_usd: float = 0

    _stretch: tuple[int, int] = (0, 0)
    _counted: tuple[int, float] = (0, 0)

    def note_verdict(self, run: RunRecord) -> None:
        assert run.verdict and run.window
        alerts = run.verdict.alerts
        if "repeating" in alerts:
            self.loop = self.loop or step_name(run.window)
        if run.verdict.state == "stuck" or "repeating" in alerts or "spend_without_progress" in alerts:
            tokens, cost = _spent(run)
            self.idle_tokens += tokens - self._counted[0]
            self.idle_cost_usd += cost - self._counted[1]
            self._counted = tokens, cost

    def note_event(self, run: RunRecord) -> None:
        if self._stretch != (run.turn.number, run.progress.gains):
            self._stretch, self._counted = (run.turn.number, run.progress.gains), _spent(run)

    def note_time(self, run: RunRecord, seconds: float) -> None:
        """The run's verdict stood for that long."""
        assert run.verdict
        state = run.verdict.state
        self.looped_s += seconds * ("repeating" in run.verdict.alerts and state != "uncertain")
        self.stuck_s += seconds * (state == "stuck")
        self.waited_s += seconds * (state == "waiting" or "dependency_overdue" in run.verdict.reasons)
        self.unknown_s += seconds * ("reachability_unknown" in run.verdict.reasons)


def _spent(run: RunRecord) -> tuple[int, float]:
    return (run.cost.totals.input_tokens or 0) + (run.cost.totals.output_tokens or 0), run.cost.calls_usd
