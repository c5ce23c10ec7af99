"""Tells, without judging it, that a healthy run's ordinary events have changed nothing.

If `is_ordinary` held for each event since the run was last judged, and `verdict_holds` does now, then a judgement would
give the same verdict, nothing would follow from it, and the run's next look need come no earlier. When in doubt, both
say no. The figures in `run.window` then lag behind the record, so whatever shows them uses `judge.as_of`.
"""

from watchd.events import Event
from watchd.rules.window import Window
from watchd.runs import cap, probe_results
from watchd.runs.identity import Catalog
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task

_ORDINARY = frozenset({"tool_start", "tool", "usage", "cost", "progress", "heartbeat"})
_ROUNDING_USD = 1e-6  # a window's dollars are rounded
_ROUNDING_S = 0.002  # a timer comes out a little different each time that it is worked out


def is_ordinary(run: RunRecord, event: Event) -> bool:
    """Ask before the event is folded. It must not open the run, or give it a task."""
    names_a_task = event.task is not None and run.identity.named_task is None
    return event.kind in _ORDINARY and not (names_a_task or run.closed)


def verdict_holds(run: RunRecord, catalog: Catalog, now: float, due: float) -> bool:
    """`now` is when its latest event was folded, and `due` is the time of its next look."""
    window, verdict, who, timers = run.window, run.verdict, run.identity, run.timers
    if not (now < due and now == run.liveness.contact_at and window and verdict and verdict.versions):
        return False
    # Each of these may call for a notice, an action, or a word to another run.
    if verdict.state not in ("working", "starting") or verdict.alerts or run.handling.incident or run.cap.reached:
        return False
    if who.always_on or who.part_of or who.retry_of or run.service or not _was_at_work(window):
        return False
    if run.turn.stop or run.progress.loop.rule or timers.down_since is not None:
        return False
    for tool in timers.tools.values():
        if tool.awaited:
            return False
    task = catalog.task_of(run)
    policy, ahead = catalog.policies[task.policy], abs(due - now - _ROUNDING_S)
    return (
        verdict.rules_tried <= policy.steady_at_work
        and verdict.versions.policy.startswith(policy.label)
        and _no_timer_within(run, task, window, ahead)
        and _progress_holds(run, task, window)
        and _cost_holds(run, window)
        and (not (task.cap or run.cap.own_usd) or _stays_within_its_cap(run, task, ahead))
    )


def still_holds(run: RunRecord, task: Task, event: Event) -> bool:
    """A short way to `verdict_holds` for the same `due`, if it held before this ordinary event was folded.

    Such an event can only put a timer off, and only a usage or a cost can raise what was spent.
    """
    window = run.window
    if window is None or run.identity.retry_of or run.progress.loop.rule or task.cap or run.cap.own_usd:
        return False
    return _progress_holds(run, task, window) and (event.kind not in ("usage", "cost") or _cost_holds(run, window))


def _was_at_work(window: Window) -> bool:
    """Then ordinary events begin no turn, and change only what is checked below."""
    return (
        window.reachability == "up"
        and window.outcome in ("undefined", "pending")
        and not (window.claimed or window.ended or window.idle or window.retried or window.missed)
        and not (window.dependency or window.repeating or window.progress_shared)
        and not (window.source_error or window.worker_gone or window.node_gone)
    )


def _no_timer_within(run: RunRecord, task: Task, window: Window, ahead: float) -> bool:
    """None has run out since the last judgement, and none does in the next seconds. A tool's follows `quiet_s`."""
    timers, length, heartbeat = run.timers, window.window_s, task.heartbeat
    if window.since_progress_s >= length or timers.quiet_s + ahead >= length:
        return False
    if timers.age_s + ahead >= length if (window.age_s or 0) < length else timers.age_s < length:
        return False
    if window.in_startup and timers.clock + ahead - run.liveness.arrived_at >= task.startup_s:
        return False
    if ahead >= task.expire or (heartbeat and ahead >= heartbeat):
        return False
    has_probes = task.progress or task.reachable or task.pins
    return not has_probes or all(at > timers.clock + ahead for at in probe_results.by_the_clock(run, task).values())


def _progress_holds(run: RunRecord, task: Task, window: Window) -> bool:
    made, delta = run.progress, window.progress_delta
    if bool(made.last_gain) != bool(delta):
        return False
    if task.progress:  # the rest is the probe's to say
        return True
    known = made.reports_progress or made.reports_steps
    return window.progress_guessed != made.reports_progress and (delta is not None) == known


def _cost_holds(run: RunRecord, window: Window) -> bool:
    """Whether its spending was within the task's thresholds, and still is."""
    cost, idle, turn = run.cost, window.idle_cost_usd, window.turn_cost_usd
    if idle is None or turn is None:
        return cost.totals.cost_usd is None
    most, budget = window.max_idle_cost_usd, window.budget_usd
    within_budget = budget is None or (turn <= budget and cost.turn_usd + _ROUNDING_USD < budget)
    return cost.totals.cost_usd is not None and within_budget and idle <= most and cost.idle_usd + _ROUNDING_USD < most


def _stays_within_its_cap(run: RunRecord, task: Task, ahead: float) -> bool:
    """Other runs add to `day_usd`, so the record cannot tell."""
    limits, totals, spent = task.cap, run.cost.totals, cap.spent(run)
    if cap.limits_dollars(run, task) and (totals.cost_usd is None or totals.unpriced_calls):
        return False  # its owner may have to be told that the cap cannot see its cost
    if run.cap.own_usd and spent >= run.cap.own_usd:
        return False
    return limits is None or not (
        limits.day_usd
        or (limits.run_usd and spent >= limits.run_usd)
        or (limits.duration and cap.worked_s(run) + ahead >= limits.duration)
    )
