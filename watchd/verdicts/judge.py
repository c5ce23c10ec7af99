"""The one path from a run to its verdict, for the daemon and for every replay."""

from collections.abc import Callable

from watchd.rules.window import Versions
from watchd.runs import timers
from watchd.runs.downtime import Downtime
from watchd.runs.record import RunRecord
from watchd.tasks.task import Catalog, Task
from watchd.verdicts.signals import build_window


def judge(
    run: RunRecord,
    catalog: Catalog,
    now: float,
    downtime: Downtime,
    source_error: str | None = None,
    stopwatch: Callable[[], float] = float,
) -> bool:
    """Gives the run a new window and verdict, and returns whether the verdict changed.

    `stopwatch` times the stages for the trace, and decides nothing.
    """
    task, policy = catalog.task_of(run), catalog.policy_of(run)
    began = stopwatch()
    timers.advance(run, now, downtime)
    window = build_window(run, task, now, downtime)
    window.source_error = source_error
    built = stopwatch()
    verdict = policy.classify(window)
    verdict.stage_ms = {"window": round((built - began) * 1000, 3), "policy": round((stopwatch() - built) * 1000, 3)}
    guessed = window.progress_guessed and verdict.state in ("starting", "working", "stuck")
    doubted = verdict.state == "uncertain" or (window.unseen and verdict.state == "unreachable")
    window.confidence = "low" if guessed or doubted else "high"
    verdict.versions = Versions(
        adapter=f"{run.runtime}/{run.adapter}",
        progress=task.progress_version or ("events" if run.reports_progress else "steps"),
        outcome=(task.outcome_version or "none") + (f"+{window.rubric}" if window.rubric else ""),
        policy=f"{policy.label}.{task.thresholds_version}",
    )
    changed = not verdict.same_as(run.verdict)
    if run.verdict is None or run.verdict.state != verdict.state:
        run.verdict_at = now
    run.window, run.verdict = window, verdict
    return changed


def next_change(run: RunRecord, task: Task, now: float) -> float:
    """The earliest time at which the verdict could change with no new evidence. It may be early, never late."""
    window, waits = run.window, [task.expire - (now - run.contact_at)]
    if window and not run.stopped:
        silence = window.contact_age_s or 0
        waits += [task.window - run.turn.quiet_s, task.window - run.turn.age_s, task.window - silence]
        waits += [task.window - (now - tool.since) for tool in run.tools.values()]
        waits.append(task.window / 2 - silence)
        if task.heartbeat:
            waits.append(task.heartbeat - silence + 0.001)
        if window.in_startup:
            waits.append(max(0.1, (task.window if task.startup is None else task.startup) - (now - run.arrived_at)))
    if window and window.dependency:
        waited = window.dependency.waited_s
        waits += [task.notify_after - waited, task.wait_due - waited, task.tool_timeout - waited]
        waits += [wait.due - now for wait in run.waits.values() if wait.due is not None]
    return now + max(0.01, min((seconds for seconds in waits if seconds > 0), default=task.interval))


def has_expired(run: RunRecord, task: Task, now: float, downtime: Downtime) -> bool:
    """Not in the look that changes its state, which must still be answered. History from a source closes at once."""
    wait = run.window and run.window.dependency
    silent = downtime.uptime(run.contact_at, now) >= task.expire and run.verdict_at < now
    return (silent or (run.stopped and run.turn.stop_lag_s >= task.expire)) and not (wait and not wait.overdue)
