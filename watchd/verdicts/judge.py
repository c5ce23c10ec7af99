"""The one path from a run to its verdict, for the daemon and for every replay."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

from watchd.rules.changing import FINISHED
from watchd.rules.window import Verdict, Versions, Window
from watchd.runs import liveness, results, service, timers
from watchd.runs.downtime import Downtime
from watchd.runs.identity import Catalog
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task
from watchd.verdicts.signals import build_window


def judge(
    run: RunRecord, catalog: Catalog, downtime: Downtime, stopwatch: Callable[[], float] = float
) -> tuple[Window, Verdict]:
    """As of the time that the run has been advanced to. `stopwatch` times the stages for the trace."""
    task = catalog.task_of(run)
    policy, began = catalog.policies[task.policy], stopwatch()
    window = build_window(run, task, downtime)
    built = stopwatch()
    verdict = policy.classify(window)
    if run.window and run.verdict and results.would_change(run, task, verdict):
        return _aged(run.window, window), run.verdict
    verdict.stage_ms = {"window": (built - began) // 1e-6 / 1000, "policy": (stopwatch() - built) // 1e-6 / 1000}
    guessed = window.progress_guessed and verdict.state in ("starting", "working", "stuck")
    doubted = verdict.state == "uncertain" or (window.unseen and verdict.state == "unreachable")
    window.confidence = "low" if guessed or doubted else "high"
    verdict.versions = Versions(
        adapter=f"{run.identity.runtime}/{run.identity.adapter}",
        progress=task.progress_version or ("events" if run.progress.reports_progress else "steps"),
        outcome=(task.outcome_version or "none") + (f"+{window.rubric}" if window.rubric else ""),
        policy=f"{policy.label}.{task.thresholds_version}",
    )
    return window, verdict


def as_of(run: RunRecord, catalog: Catalog, downtime: Downtime, now: float) -> RunRecord:
    """For showing: a copy whose window is up to date, or as of its latest event if its verdict is about to change."""
    for moment in () if run.closed else (max(now, run.timers.clock), run.timers.clock):
        clocks = replace(run.timers, tools={call: replace(tool) for call, tool in run.timers.tools.items()})
        copy = replace(run, timers=clocks, waits=replace(run.waits), service=deepcopy(run.service))  # what time changes
        timers.advance(copy, catalog.task_of(run), moment, downtime)
        if not copy.take_verdict(*judge(copy, catalog, downtime)):
            return copy
    return run


def _aged(kept: Window, today: Window) -> Window:
    """A result keeps its window through a reload, but time goes on."""
    signals = {name: replace(each, age_s=today.signals[name].age_s) for name, each in kept.signals.items()}
    signals["reachability"] = today.signals["reachability"]
    return replace(kept, signals=signals, **{name: getattr(today, name) for name in FINISHED.changing})


def next_change(run: RunRecord, task: Task, downtime: Downtime) -> float:
    """The earliest time at which the verdict could change with no new evidence. It may be early, never late."""
    window, now = run.window, run.timers.clock
    ahead = [expires_at(run, task, downtime) - now]
    if window and not run.turn.stop:
        silence = window.contact_age_s or 0
        ahead += [task.window - run.timers.quiet_s, task.window - run.timers.age_s, task.window - silence]
        ahead += [task.window / 2 - silence, timers.seconds_to_threshold(run, task, downtime)]
        if window.in_startup and not run.service:
            ahead.append(task.startup_s - downtime.uptime(run.liveness.arrived_at, now))
    if run.identity.always_on:
        ahead += [timers.seconds_to_threshold(run, task, downtime), *service.next_change(run, task, downtime)]
    if window and window.dependency:
        waited = window.dependency.waited_s
        delay = task.notify_after_for(may_be_answered=window.dependency.may_be_answered)
        ahead += [delay - waited, task.wait_due - waited, task.tool_timeout - waited]
        ahead += [wait.due - now for wait in run.waits.open.values() if wait.due is not None]
    return now + max(0.01, min([seconds for seconds in ahead if 0 < seconds < math.inf] or [task.interval]))


def expires_at(run: RunRecord, task: Task, downtime: Downtime) -> float:
    """At the earliest. A gone worker's absence is downtime for its runs, and yet counts toward this."""
    heard_at = run.liveness.contact_at
    return heard_at + task.expire if run.liveness.worker_gone else downtime.after_uptime(heard_at, task.expire)


def has_expired(run: RunRecord, task: Task, now: float, downtime: Downtime) -> bool:
    """Not in the look that changes its state, which must still be answered. History from a source closes at once."""
    if run.service and not (run.identity.always_on and service.is_stopped(run.service)):
        abandoned = run.liveness.worker_gone and now - run.verdict_at >= task.expire
        return abandoned or not (run.identity.always_on and (run.service.seen or task.reachable))
    if liveness.is_watched(run, task, downtime) and not run.liveness.worker_gone:
        return False
    wait, stop = run.window and run.window.dependency, run.turn.stop
    silent = downtime.uptime(run.liveness.contact_at, now) >= task.expire and run.verdict_at < now
    return (silent or bool(stop and stop.lag_s >= task.expire)) and not (wait and not wait.overdue)
