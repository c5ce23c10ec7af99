"""Joins a run's five signals into a window."""

from watchd.events import NEEDS_PERSON
from watchd.rules.window import Dependency, Signal, Window
from watchd.runs import probe_results
from watchd.runs.downtime import Downtime
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task
from watchd.units import timestamp


def build_window(run: RunRecord, task: Task, now: float, downtime: Downtime) -> Window:
    """Also records on the run that it went down or that a tool became a dependency, as both pause the window."""
    window = Window(run=run.id, window_s=task.window, monotonic=task.monotonic)
    window.task_matched = run.named_task is None or run.task is not None
    window.node_gone = run.node_gone
    _reachability(window, run, task, now, downtime)
    _dependency(window, run, task, now, downtime)
    _progress(window, run, task, now)
    _outcome(window, run, task, now)
    _cost(window, run, task, now)
    return window


def _age(now: float, then: float | None) -> float | None:
    return None if then is None else round(max(0, now - then), 3)


def _contact_lasts(run: RunRecord, task: Task, silence: float) -> bool:
    """An event just after the last progress must not make the silence that follows it `stuck`."""
    halved = run.turn.quiet_s >= task.window
    return silence <= task.heartbeat if task.heartbeat else silence < (task.window / 2 if halved else task.window)


def _reachability(window: Window, run: RunRecord, task: Task, now: float, downtime: Downtime) -> None:
    silence = max(0, downtime.uptime(run.contact_at, now) - run.unread_s)
    states = {each.state for each in run.processes.values()}
    probe = run.reach if task.reachable and run.reach and run.reach.value is not None else None
    by_probe = Signal("probe", _age(now, probe.at if probe else None))
    by_events = Signal("events", _age(now, run.contact_at))
    if run.missed:
        down, signal = None if run.missed.followed else "never_started", Signal("schedule", _age(now, run.started_at))
        window.reachability, window.missed, window.unseen = "up", True, run.missed.unseen
    elif states and "alive" not in states:
        down, signal = "process_stopped" if "stopped" in states else "process_gone", Signal("process", 0)
        window.process_died = any(each.born is not None for each in run.processes.values())
    elif probe and not probe.value:
        down, signal = "probe_failed", by_probe
    elif run.runtime_down:
        down, signal = "runtime_down", by_events
    elif task.heartbeat and silence > task.heartbeat and not run.exited:
        down, signal = "heartbeat_missed", by_events
    else:
        down, signal = None, Signal("process", 0) if states else by_probe if probe else by_events
        window.reachability = "up" if states or probe or _contact_lasts(run, task, silence) else "unknown"
    if down:
        window.reachability, window.down_reason = "down", down
        run.down_since = now if run.down_since is None else run.down_since
    else:
        run.down_since, run.gained_while_down = None, False
    window.progress_since_down = run.gained_while_down and now - (run.turn.gained_at or 0) < task.window
    startup = task.window if task.startup is None else task.startup
    window.in_startup = not run.missed and downtime.uptime(run.arrived_at, now) < startup
    window.contact_age_s = round(silence, 3)
    window.signals["reachability"] = signal


def _await_long_tools(run: RunRecord, task: Task, now: float, downtime: Downtime) -> None:
    turn = run.turn
    for tool in run.tools.values():
        # A window that runs out during a tool is the tool's doing, unless the run was already going in circles.
        ran_out = tool.quiet_s < task.window <= turn.quiet_s and not (tool.repeats and turn.loop.streak)
        if not tool.awaited and (ran_out or (not run.waits and downtime.uptime(tool.since, now) >= task.window)):
            tool.awaited = True
            if not tool.repeats:
                refund = max(0, turn.quiet_s - tool.quiet_s)
                turn.quiet_s, turn.age_s = turn.quiet_s - refund, turn.age_s - refund


def _let_chat_rest(run: RunRecord, task: Task, now: float, downtime: Downtime) -> None:
    """What a person's chat leaves running for that long is a server, not work that is overdue."""
    for key, wait in list(run.waits.items()):
        left_running = wait.kind == "background" and not wait.declared and not task.takes_claims_from(run)
        if left_running and downtime.uptime(wait.since, now) >= task.wait_due:
            del run.waits[key]
            run.turn.idle = True


def _dependency(window: Window, run: RunRecord, task: Task, now: float, downtime: Downtime) -> None:
    _await_long_tools(run, task, now, downtime)
    _let_chat_rest(run, task, now, downtime)
    if run.waits:
        wait = min(run.waits.values(), key=lambda each: (each.kind not in NEEDS_PERSON, not each.declared, each.since))
        waited = downtime.uptime(wait.since, now)
        allowed = task.tool_timeout if wait.kind == "tool" else task.wait_due
        due = now - waited + allowed if wait.due is None else wait.due
        owner = wait.owner or (task.owner if wait.kind in NEEDS_PERSON else None)
        window.dependency = Dependency(
            wait.kind, owner, timestamp(due), now >= due, wait.declared, wait.reason, round(waited, 3)
        )
        window.signals["dependency"] = Signal("declared" if wait.declared else "detected", _age(now, wait.since))
        for tool in run.tools.values():
            tool.since = now  # a tool has not been running while it waited for permission
    elif tool_call := next((each for each in run.tools.values() if each.awaited), None):
        waited = downtime.uptime(tool_call.since, now)
        due = now - waited + task.tool_timeout
        window.dependency = Dependency(
            "tool", None, timestamp(due), now >= due, False, tool_call.name, round(waited, 3)
        )
        window.signals["dependency"] = Signal("open tool", _age(now, tool_call.since))
    else:
        window.signals["dependency"] = Signal("events", _age(now, run.contact_at))


def _progress(window: Window, run: RunRecord, task: Task, now: float) -> None:
    turn, quiet, age = run.turn, run.turn.quiet_s, run.turn.age_s
    if task.progress:
        reading = probe_results.current_reading(run, task)
        known = reading is not None and reading.value is not None
        window.progress_error = reading.error if reading else None
        window.signals["progress"] = Signal("probe", _age(now, reading.at if reading else None))
        seen = reading.quiet_s if reading else 0
        if seen < task.window <= quiet:  # the window has run out only once a probe has looked again
            quiet, age = seen, age - (quiet - seen)
    else:
        known = run.reports_progress or run.reports_steps
        source = "progress events" if run.reports_progress else "tool steps" if known else "none"
        window.signals["progress"] = Signal(source, _age(now, turn.gained_at))
        window.progress_guessed = not run.reports_progress
    if turn.last_gain and quiet < task.window:
        recent = sum(each.gain for each in turn.slices if each.last > turn.age_s - task.window)
        window.progress_delta = max(recent, turn.last_gain)
    elif known:
        window.progress_delta = 0
    window.since_progress_s, window.age_s = quiet, age
    window.repeating = turn.loop.rule is not None and not probe_results.loop_in_doubt(run, task)
    window.loop_rule, window.step = turn.loop.rule if window.repeating else None, turn.loop.step


def _outcome(window: Window, run: RunRecord, task: Task, now: float) -> None:
    turn = run.turn
    window.claimed = turn.claimed and task.takes_claims_from(run)
    window.maybe_paused = window.claimed and turn.maybe_paused
    window.ended, window.end_reason, window.retried = turn.ended, turn.end_reason, turn.retried
    paused_chat = run.interactive and (turn.idle or turn.claimed or turn.ended == "cancelled")
    window.idle = paused_chat and not window.claimed and turn.ended != "error" and not run.waits
    check = probe_results.current_check(run, task)
    if task.outcome and check:
        window.outcome, window.missing = check.status, check.missing
        window.rubric, window.judge_confidence = check.rubric, check.confidence
        window.settled = probe_results.is_settled(run, task, check)
    elif task.outcome and (task.takes_claims_from(run) or turn.retried):
        window.outcome = "pending"
    window.signals["outcome"] = Signal("probe" if task.outcome else "none", _age(now, check.at if check else None))


def _cost(window: Window, run: RunRecord, task: Task, now: float) -> None:
    turn = run.turn
    recent = [each for each in turn.slices if each.last > turn.age_s - task.window]
    window.tool_calls = sum(each.tool_calls for each in recent)
    window.model_calls = sum(each.model_calls for each in recent)
    if run.totals.input_tokens is not None or run.totals.output_tokens is not None:
        window.tokens = sum(each.tokens for each in recent)
    if run.totals.cost_usd is not None:
        window.cost_usd = round(sum(each.cost_usd for each in recent), 6)
        window.cost_per_progress = round(window.cost_usd / max(window.progress_delta or 0, 1), 6)
        window.idle_cost_usd, window.turn_cost_usd = round(turn.idle_cost_usd, 6), round(turn.cost_usd, 6)
    window.max_idle_cost_usd, window.budget_usd = task.max_idle_cost_usd, task.budget_usd
    window.signals["cost"] = Signal("none" if run.usage_at is None else "usage events", _age(now, run.usage_at))
