"""The loop detector: tells a step that shows something new from one that repeats."""

from dataclasses import dataclass, field

from pydantic import Field

from watchd.core.model import Model


class LoopThresholds(Model):
    memory: int = Field(40, ge=2, le=500)  # how many steps are remembered
    repeats: int = Field(6, ge=1)  # repetitions in a row that raise `repeating`


@dataclass(slots=True)
class Loop:
    calls: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    streak: int = 0
    step: str | None = None  # the tool of the latest repetition

    def has_called(self, name: str, args: str | None) -> bool:
        return args is not None and f"{name}:{args}" in self.calls

    def add(self, name: str, args: str | None, result: str | None, ok: bool, thresholds: LoopThresholds) -> bool:
        """Whether the step is a repetition. One whose content is hidden cannot be called that."""
        if args is None and result is None:
            return False
        call = f"{name}:{args}"
        # The same error is no news, however the call was varied.
        step = f"{call}:{result}" if ok or result is None else f"!{result}"
        repeated = step in self.steps
        self.calls = [*self.calls[1 - thresholds.memory :], call]
        self.steps = [*self.steps[1 - thresholds.memory :], step]
        self.streak, self.step = (self.streak + 1, name) if repeated else (0, None)
        return repeated

    def repeating(self, thresholds: LoopThresholds) -> bool:
        return self.streak >= thresholds.repeats

    def clear(self) -> None:
        """Measured progress shows that the repetition is work."""
        self.streak, self.step = 0, None
