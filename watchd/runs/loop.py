"""The loop detector: tells a step that shows something new from one that repeats.

A new call that succeeds never counts against a run, even if its result is an old one: a batch of edits may
answer "ok" a thousand times. docs/policies.md gives the three rules and what they catch.
"""

from collections import Counter
from dataclasses import dataclass, field

from watchd.rules.policy import LoopThresholds
from watchd.rules.window import LoopRule


@dataclass(slots=True)
class Loop:
    calls: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    recent: list[str | None] = field(default_factory=list)  # each step's tool, if it was a repetition
    errors: list[str | None] = field(default_factory=list)  # each step's error, since measured progress
    failures: int = 0  # in a row
    streak: int = 0  # repetitions in a row
    rule: LoopRule | None = None  # the one that holds
    step: str | None = None  # the tool that repeats

    def has_called(self, name: str, args: str | None) -> bool:
        return args is not None and f"{name}:{args}" in self.calls

    def add(self, name: str, args: str | None, result: str | None, ok: bool, thresholds: LoopThresholds) -> bool:
        """Whether the step is a repetition. One whose content is hidden cannot be called that."""
        hidden = args is None and result is None
        call, error = f"{name}:{args}", None if ok else result
        step = f"!{error}" if error else f"{call}:{result}"  # the same error is no news, however the call was varied
        self.failures = 0 if ok or hidden else self.failures + 1
        seen = not hidden and step in self.steps
        repeated = seen or self.failures >= thresholds.failures
        self.calls.append(call)
        self.steps.append(step)
        self.errors.append(error)
        self.recent.append(name if repeated else None)
        kept = thresholds.memory
        del self.calls[:-kept], self.steps[:-kept], self.errors[:-kept], self.recent[: -thresholds.recent]
        self.streak = self.streak + 1 if repeated else 0
        self.rule = self._rule(thresholds)
        tools = Counter(filter(None, reversed(self.recent))) if repeated or self.rule else None
        self.step = tools.most_common(1)[0][0] if tools else None  # in a tie, the latest
        return repeated

    def _rule(self, thresholds: LoopThresholds) -> LoopRule | None:
        if self.failures >= thresholds.failures and len(set(self.steps[-self.failures :])) > 1:
            return "failures"
        if len(self.recent) - self.recent.count(None) >= thresholds.repeats or self.failures >= thresholds.failures:
            return "repeats"
        # An error that has stopped coming is no longer a loop.
        for error in filter(None, self.errors[-len(self.recent) :]):
            if self.errors.count(error) >= thresholds.same_error:
                return "same_error"
        return None

    def clear(self) -> None:
        """Measured progress shows that the repetition is work."""
        self.recent, self.errors, self.failures, self.streak, self.rule, self.step = [], [], 0, 0, None, None
