"""A decision trace: all that one verdict came from, in a form that can be stored, exported and replayed.

It holds the window and the policy's own text, and a window holds only text that was scrubbed on its way in.
"""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from watchd.rules.policy import Policy
from watchd.rules.window import State, Verdict, Versions, Window
from watchd.runs.record import RunRecord
from watchd.units import parse_time, timestamp
from watchd.views import history_entry

SCHEMA = 1


class RuleTried(BaseModel):
    reason: str
    holds: bool | None  # None: it could not be evaluated


class Trace(BaseModel):
    """A trace as it is read back."""

    at: Annotated[str, AfterValidator(lambda text: timestamp(parse_time(text)))]
    state: State
    reasons: list[str]
    alerts: list[str]
    summary: str
    window: Window
    versions: Versions
    policy: str
    rules: list[RuleTried]
    stage_ms: dict[str, float]

    def agrees_with(self, verdict: Verdict) -> bool:
        return verdict.same_as(Verdict(self.state, self.reasons, self.alerts, self.summary))


def trace_of(run: RunRecord, policy: Policy, now: float) -> dict[str, Any]:
    verdict = run.verdict
    assert verdict and verdict.versions and run.window
    rules: list[dict[str, Any]] = [{"reason": it.reason, "holds": False} for it in policy.rules[: verdict.rules_tried]]
    if rules:
        rules[-1]["holds"] = {"no_rule": False, "rule_error": None}.get(verdict.reasons[0], True)
    return history_entry(run, now) | {
        "schema": SCHEMA,
        "window": run.window.as_data(),
        "versions": verdict.versions,
        "policy": policy.label,
        "rules": rules,
        "stage_ms": verdict.stage_ms,
    }
