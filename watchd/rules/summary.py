"""Fills a rule's summary, so that a verdict reads as a sentence."""

from collections.abc import Callable, Sequence

from watchd.rules.window import Dependency, Verdict, Window
from watchd.tasks.placeholders import replace
from watchd.units import dollars, number, span

_DOWN = {
    "process_gone": "its process is gone",
    "process_stopped": "its process is suspended",
    "heartbeat_missed": "its heartbeat stopped",
    "runtime_down": "its runtime does not answer",
    "probe_failed": "its reachability probe fails",
    "never_started": "it never started",
}
_AWAITED = {
    "approval": "{who}'s approval of its next step",
    "input": "an answer from {who}",
    "external": "an external event",
    "tool": "a tool call to finish",
    "background": "background work",
    "rate_limit": "its model provider to take requests again",
}
_STEPS = {
    "repeats": "the same {} call",
    "same_error": "{} calls that fail with the same error",
    "failures": "{} calls that fail",
}
_CYCLES = {"repeats": "the same cycle of {} calls", "failures": _STEPS["failures"]}
ANY_STEP = "the same step"
NOT_SAID = "the promised result is missing"  # for `{missing}`, if no check or error says more
_UNSEEN = " watchd was not running for part of that time, so it may have come and gone."


def step_name(window: Window) -> str:
    rule = window.loop_rule or "repeats"
    if window.cycle and rule in _CYCLES:
        return _CYCLES[rule].format(" and ".join(window.cycle))
    return _STEPS[rule].format(window.step) if window.step else ANY_STEP


def is_step_name(text: str, tools: Sequence[str]) -> bool:
    """Whether `step_name` may give it for a loop of those tools."""
    for form in (*_STEPS.values(), *_CYCLES.values()):
        before, after = form.split("{}")
        named = text.removeprefix(before).removesuffix(after)
        if form.format(named) == text and (named in tools or set(named.split(" and ")) <= set(tools)):
            return True
    return False


def summarize(verdict: Verdict, window: Window) -> str:
    """The rule's own summary, and then what a reader must know of the evidence, whatever the policy."""
    sentences = [describe(verdict.summary, window)]
    if window.progress_shared and verdict.state in ("stuck", "unreachable"):
        sentences.append("Its directory shows progress, but another run works there, and this one shows no new work.")
    if window.dependency and window.dependency.may_be_answered:
        sentences.append("It may have been answered already: that does not show from another host.")
    if window.last_instance:
        sentences.append(f"Its last run was {window.last_instance}.")
    if window.lost_from:
        since = "" if verdict.state in ("unreachable", "failed") else describe("But now {down}. ", window)
        sentences.append(f"{since}For the state of its service, see {window.lost_from}.")
    if window.outcome_shared:
        sentences.append("The check has another answer now, but another run has worked in the same directory since.")
    if window.checked_on and window.checked_on not in (window.missing or "").split():
        sentences.append(f"It was checked on {window.checked_on}, which is not the run's host.")
    return " ".join(sentences)


def _awaited(wait: Dependency) -> str:
    """The owner of any other wait than a question or an approval is only told of it, and has nothing to give."""
    awaited = _AWAITED[wait.kind].format(who=wait.owner or "a person")
    if not wait.reason:
        return awaited
    return (
        f'{awaited} (it gave the reason "{wait.reason}")' if wait.kind == "external" else f"{awaited} ({wait.reason})"
    )


_VALUES: dict[str, Callable[[Window], str]] = {
    "age": lambda window: span(window.since_progress_s if window.age_s is None else window.age_s),
    "window": lambda window: span(window.window_s),
    "since_progress": lambda window: span(window.since_progress_s),
    "contact_age": lambda window: span(window.contact_age_s or window.since_progress_s),
    "delta": lambda window: number(window.progress_delta or 0),
    "step": step_name,
    "repeating": lambda window: f" It is repeating {step_name(window)}." if window.repeating else "",
    "down": lambda window: _DOWN.get(window.down_reason or "", "it does not answer"),
    "unseen": lambda window: _UNSEEN if window.unseen else "",
    "awaited": lambda window: _awaited(window.dependency) if window.dependency else "nothing",
    "waited": lambda window: span(window.dependency.waited_s if window.dependency else 0),
    "missing": lambda window: window.missing or "no detail was given",
    "end_reason": lambda window: f" ({window.end_reason})" if window.end_reason else "",
    "source_error": lambda window: window.source_error or "",
    "differing_check": lambda window: window.differing_check or "",
    "progress_error": lambda window: window.progress_error or "",
    "idle_cost": lambda window: dollars(window.idle_cost_usd),
    "turn_cost": lambda window: dollars(window.turn_cost_usd),
    "budget": lambda window: dollars(window.budget_usd),
}


def describe(summary: str, window: Window) -> str:
    return replace(summary, lambda name: _VALUES[name](window) if name in _VALUES else None, escapes=True)
