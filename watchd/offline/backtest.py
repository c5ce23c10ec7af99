"""What other rules or thresholds would have made of a stored run.

Verdicts are stored only when they change, so their windows alone cannot show what would have happened in
between, or what other loop thresholds would have caught. The run's events are replayed for that.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from watchd.events import Event, Sender
from watchd.offline.replay import Replay
from watchd.rules.window import Window
from watchd.runs.downtime import Downtime
from watchd.runs.identity import Catalog
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task
from watchd.verdicts.trace import Trace

_WINDOW_FIELDS = ("max_idle_cost_usd", "budget_usd", "monotonic")


@dataclass(frozen=True)
class VerdictChange:
    run: str
    at: str
    source: str
    was: str
    becomes: str


def changed_verdicts(run: RunRecord, traces: Iterable[Trace], new: Catalog) -> Iterator[VerdictChange]:
    for trace in traces:
        verdict = new.policy_of(run).classify(_under(new.task_of(run), trace.window))
        if not trace.agrees_with(verdict):
            was, becomes = (_worded(each.state, each.reasons, each.alerts) for each in (trace, verdict))
            yield VerdictChange(run.id, trace.at, "stored verdict", was, becomes)


def changed_course(
    run: RunRecord, events: Sequence[tuple[float, Event]], downtime: Downtime, old: Catalog, new: Catalog
) -> VerdictChange | None:
    """The first moment at which two replays of the run's events disagree."""
    courses = [_course(run, events, downtime, catalog) for catalog in (old, new)]
    was = becomes = ""
    for at in sorted({*courses[0], *courses[1]}):
        was, becomes = courses[0].get(at, was), courses[1].get(at, becomes)
        if was != becomes:
            return VerdictChange(run.id, at, "replayed events", was, becomes)
    return None


def _course(
    run: RunRecord, events: Sequence[tuple[float, Event]], downtime: Downtime, catalog: Catalog
) -> dict[str, str]:
    replay, sender = Replay(catalog, downtime), Sender(run.identity.runtime, run.identity.adapter)
    for arrival, event in events:
        replay.add(event, sender, arrival, arrived=True)
    history = [entry for view in replay.views(until=run.timers.clock) for entry in view["history"]]
    return {entry["at"]: _worded(entry["state"], entry["reasons"], entry["alerts"]) for entry in history}


def _under(task: Task, window: Window) -> Window:
    """The window as it would have stood under the task's thresholds, as far as the window itself can tell."""
    window = replace(window, **{name: getattr(task, name) for name in _WINDOW_FIELDS})
    if task.window != window.window_s and window.progress_delta is not None:
        signal = window.signals["progress"]  # unless it comes from a probe, its age is that of the latest gain
        dated = signal.source != "probe" and signal.age_s is not None
        has_gained = dated or window.progress_delta > 0 or (window.age_s or 0) > window.since_progress_s
        inside = has_gained and window.since_progress_s < task.window
        window.progress_delta = (window.progress_delta or 1) if inside else 0
    window.window_s = task.window
    return window


def _worded(state: str, reasons: list[str], alerts: list[str]) -> str:
    return " + ".join([f"{state} ({reasons[0]})", *alerts])
