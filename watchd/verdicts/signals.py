"""Joins a run's five signals into a window."""

from watchd.events import NEEDS_PERSON
from watchd.orders import SLOW
from watchd.rules.window import Dependency, Signal, Window
from watchd.runs import identity, liveness, outcome, progress
from watchd.runs.downtime import Downtime
from watchd.runs.record import RunRecord, Wait
from watchd.tasks.task import Task
from watchd.units import timestamp
from watchd.verdicts.service_window import service_window

_WHOSE = "another run works in the same directory, and this one sends no steps that would show whose progress it is"


def build_window(run: RunRecord, task: Task, downtime: Downtime) -> Window:
    if run.service:
        return service_window(run, task, downtime)
    window, now = Window(run=run.id, window_s=task.window, monotonic=task.monotonic), run.timers.clock
    window.task_matched = run.identity.named_task is None or run.identity.task is not None
    if (host := run.outcome.probed_on) and not identity.is_on(run, host):
        window.checked_on = host
    window.worker_gone, window.differing_check = run.liveness.worker_gone, task.differing_check
    _reachability(window, run, task, now, downtime)
    if run.is_instance and (loss := liveness.loss_of(run, task, downtime)) not in (None, "ended"):
        window.lost_from, window.down_reason = run.identity.part_of, window.down_reason or loss
    _dependency(window, run, task, now, downtime)
    _progress(window, run, task, now)
    _outcome(window, run, task, now)
    _cost(window, run, task, now)
    return window


def _age(now: float, then: float | None) -> float | None:
    return None if then is None else round(now - then, 3) if now > then else 0


def _contact_lasts(run: RunRecord, task: Task, silence: float, allowed: float) -> bool:
    """An event just after the last progress must not make the silence that follows it `stuck`."""
    halved = run.timers.quiet_s >= task.window
    return silence <= allowed if task.heartbeat else silence < (task.window / 2 if halved else task.window)


def _reachability(window: Window, run: RunRecord, task: Task, now: float, downtime: Downtime) -> None:
    signs, who, silence = run.liveness, run.identity, liveness.silence_of(run, downtime)
    down = window.down_reason = liveness.why_down(run, task, downtime)
    probe = signs.reach if task.reachable and signs.reach and signs.reach.value is not None else None
    if who.missed:
        signal, window.missed, window.unseen = Signal("schedule", _age(now, who.started_at)), True, who.unseen
    elif signs.processes and down in (None, "process_stopped", "process_gone"):
        signal = Signal("process", 0)
        window.process_died = bool(down) and any(each.born is not None for each in signs.processes.values())
    elif probe and down in (None, "probe_failed"):
        signal = Signal("probe", _age(now, probe.at))
    else:
        signal = Signal("events", _age(now, signs.contact_at))
    up = signal.source != "events" or _contact_lasts(run, task, silence, liveness.allowed_silence(run, task, downtime))
    window.reachability, window.signals["reachability"] = "down" if down else "up" if up else "unknown", signal
    # Only a gain between two readings after the run went down shows that something still works.
    if run.timers.down_since is not None and (run.progress.gained_after or 0) >= run.timers.down_since:
        window.progress_since_down = now - (run.progress.gained_at or 0) < task.window
    window.in_startup = not who.missed and downtime.uptime(signs.arrived_at, now) < task.startup_s
    window.contact_age_s, window.node_gone = round(silence, 3), signs.node_gone
    # A slow read stops a run's clocks, and leaves its state alone. But a firing that seems missed may be in it.
    window.source_error = signs.source_error if signs.source_error != SLOW or who.missed else None


def _dependency(window: Window, run: RunRecord, task: Task, now: float, downtime: Downtime) -> None:
    if waits := run.waits.open.values():
        wait = min(waits, key=lambda each: (each.kind not in NEEDS_PERSON, not each.declared, each.since))
        source = "declared" if wait.declared else "detected"
    elif tool := next((each for each in run.timers.tools.values() if each.awaited), None):
        wait, source = Wait("tool", tool.since, tool.since, False, tool.name), "open tool"
    else:
        window.signals["dependency"] = Signal("events", _age(now, run.liveness.contact_at))
        return
    waited, kind = downtime.uptime(wait.since, now), wait.kind
    due = now - waited + (task.tool_timeout if kind == "tool" else task.wait_due) if wait.due is None else wait.due
    owner = wait.owner or (task.owner if kind in NEEDS_PERSON else None)
    # Hooks tell of a prompt, but of an approval only once its command has ended. What shows more is on the run's host.
    unseen = kind == "approval" and not (wait.declared or run.identity.local) and "hooks" in run.identity.route
    window.dependency = Dependency(
        kind, owner, timestamp(due), now >= due, wait.declared, wait.reason, round(waited, 3), unseen
    )
    window.signals["dependency"] = Signal(source, _age(now, wait.since))


def _progress(window: Window, run: RunRecord, task: Task, now: float) -> None:
    made, quiet, age = run.progress, run.timers.quiet_s, run.timers.age_s
    if task.progress:
        reading = progress.current_reading(run, task)
        known = reading is not None and reading.value is not None
        window.progress_error, window.progress_shared = reading.error if reading else None, bool(made.shared_gain)
        if known and progress.may_be_its_own(run, task):
            known, window.progress_error = False, _WHOSE
        window.signals["progress"] = Signal("probe", _age(now, reading.at if reading else None))
        seen = made.read_quiet_s if reading else 0
        if seen < task.window <= quiet:  # the window has run out only once a probe has looked again
            quiet, age = seen, age - (quiet - seen)
    else:
        known = made.reports_progress or made.reports_steps
        source = "progress events" if made.reports_progress else "tool steps" if known else "none"
        window.signals["progress"] = Signal(source, _age(now, made.gained_at))
        window.progress_guessed = not made.reports_progress
    if made.last_gain and quiet < task.window:
        recent = sum([each.gain for each in run.timers.slices if each.last > run.timers.age_s - task.window])
        window.progress_delta = max(recent, made.last_gain)
    elif known:
        window.progress_delta = 0
    window.since_progress_s, window.age_s = quiet, age
    window.repeating = made.loop.rule is not None and not progress.loop_in_doubt(run, task)
    window.loop_rule, window.step = made.loop.rule if window.repeating else None, made.loop.step
    window.cycle = list(made.loop.cycle)


def _outcome(window: Window, run: RunRecord, task: Task, now: float) -> None:
    stop, window.retried = run.turn.stop, run.turn.retried
    if stop:
        window.claimed = stop.claimed and identity.can_claim(run, task)
        window.ended, window.end_reason = run.ended, stop.reason
        window.maybe_paused = window.claimed and stop.maybe_paused
    if run.waits.idle or (run.identity.interactive and stop):
        window.idle = not (window.claimed or window.ended == "error" or run.waits.open)
    check = outcome.current_check(run, task)
    if task.outcome and check:
        window.outcome, window.missing = check.status, check.missing
        window.rubric, window.judge_confidence = check.rubric, check.confidence
        window.settled, window.outcome_shared = outcome.is_settled(run, task, check), run.outcome.changed_by_others
    elif task.outcome and not run.is_capped and (identity.can_claim(run, task) or window.retried):
        window.outcome = "pending"
    window.signals["outcome"] = Signal("probe" if task.outcome else "none", _age(now, check.at if check else None))


def _cost(window: Window, run: RunRecord, task: Task, now: float) -> None:
    cost, tokens, dollars = run.cost, 0, 0.0
    for each in run.timers.slices:
        if each.last > run.timers.age_s - task.window:
            window.tool_calls += each.tool_calls
            window.model_calls += each.model_calls
            tokens, dollars = tokens + each.tokens, dollars + each.cost_usd
    # A correction can take back what an earlier window had counted.
    window.model_calls = max(0, window.model_calls)
    if cost.totals.input_tokens is not None or cost.totals.output_tokens is not None:
        window.tokens = max(0, tokens)
    if cost.totals.cost_usd is not None:
        window.cost_usd = round(max(0, dollars), 6)
        window.cost_per_progress = round(window.cost_usd / max(window.progress_delta or 0, 1), 6)
        window.idle_cost_usd, window.turn_cost_usd = round(cost.idle_usd, 6), round(cost.turn_usd, 6)
    window.max_idle_cost_usd, window.budget_usd = task.max_idle_cost_usd, task.budget_usd
    window.signals["cost"] = Signal("none" if cost.usage_at is None else "usage events", _age(now, cost.usage_at))
