"""After an action starts: holds it to its limits, and decides from evidence alone whether it worked."""

from watchd.recovery import escalation, gate, render, wording
from watchd.recovery.response import Step
from watchd.runs.incident import Action, Execution, Incident, Result
from watchd.tasks.recovery import FAILING
from watchd.units import dollars, span

_UNDER_WAY = ("starting", "working", "waiting")


def enforce_limits(step: Step, incident: Incident) -> None:
    action, execution = incident.action, incident.executing
    if not action or not execution or execution.limit:
        return
    limits = step.task.recovery
    if step.has_come(execution.started_at + limits.max_duration):
        execution.limit, text = "time_limit", f"It passed its limit of {span(limits.max_duration)}."
    elif execution is action.execution and _over_cost(step, action):
        execution.limit, text = "cost_limit", f"It passed its limit of {dollars(limits.max_cost_usd)}."
    else:
        return
    step.record(incident, "action", execution.limit, f"{text} Stopping it and its children.")
    step.order("stop")


def finish(step: Step, incident: Incident, result: Result, detail: str | None) -> None:
    """Takes the daemon's report that a command, request or push has come to an end."""
    action, turn = incident.action, step.run.turn
    assert action
    execution = incident.executing or action.execution
    execution.result = "unknown" if execution.orphan else result
    execution.ended_at, execution.detail = step.now, detail
    if execution is action.undo:
        step.record(incident, "undo", execution.result, wording.result("The undo", execution))
        return
    text = wording.result("The action", execution)
    if wording.action_cost(step.run, action) is None:
        text += " Its cost is unknown, so only time bounded it."
    step.record(incident, "action", execution.result, text)
    if action.proposal.kind not in render.MESSAGES and result != "not_started" and incident.turn == turn.number:
        turn.retried, turn.stop_arrived, turn.check = True, step.now, None


def after_restart(step: Step, incident: Incident) -> None:
    """What was running may or may not have happened. It is never started again, but its deadline still holds."""
    if execution := incident.executing:
        execution.orphan, execution.limit = True, None
        step.record(incident, "action", "restarted", "watchd restarted while this ran, so its result is unknown.")
        step.order("adopt")


def conclude(step: Step, incident: Incident) -> None:
    """For an incident that has not resolved: has the action failed yet?"""
    action = incident.action
    if not action or incident.executing or incident.turn != step.run.turn.number:
        return
    if action.failure is None:
        message = action.proposal.kind in render.MESSAGES
        action.failure = _message_failure(step, action) if message else _command_failure(step, action)
        if action.failure is None:
            return
        step.record(incident, "recheck", action.failure, wording.still_missing(step.run))
        # A message to a stopped agent started a turn, and watchd stops only what it started.
        action.halt = message and action.failure.endswith("_limit") and action.cause != "stuck"
        if action.halt and not step.run.stopped and step.world.route(step.run, "halt") == "push":
            action.halt = False
            step.record(incident, "action", "halted", "Told the runtime to stop the turn that the message started.")
            step.order("halt")
        if not message and _undo(step, incident, action):
            return  # the escalation waits, so that it can say how the undo went
    escalation.escalate(step, incident, action.failure)


def _over_cost(step: Step, action: Action) -> bool:
    return (wording.action_cost(step.run, action) or 0) > step.task.recovery.max_cost_usd


def _message_failure(step: Step, action: Action) -> str | None:
    state, execution = step.verdict.state, action.execution
    if execution.result not in ("sent", "seen"):
        return "not_delivered"
    if step.run.is_waiting or step.verifying:
        return None
    if (step.run.stops > action.stops and state not in _UNDER_WAY) or (state in FAILING and state != action.cause):
        return "no_recovery"
    if _over_cost(step, action):
        return "cost_limit"
    began = execution.started_at + action.waited_s
    deadlines = {"time_limit": began + step.task.recovery.max_duration}
    if state == action.cause:
        deadlines["no_recovery"] = step.sight.after(began, step.task.window)
    code = min(deadlines, key=deadlines.__getitem__)
    return code if step.has_come(deadlines[code]) and step.has_evidence_since(deadlines[code]) else None


def _command_failure(step: Step, action: Action) -> str | None:
    execution, run = action.execution, step.run
    if execution.result == "not_started":
        return "not_started"
    ended = max([execution.ended_at or step.now, *(retry.at for retry in action.retries.values())])
    if not step.has_evidence_since(ended) or not step.window.settled:
        return None
    if step.verdict.state in _UNDER_WAY or any(retry.state in _UNDER_WAY for retry in action.retries.values()):
        return None
    # An outcome check answers at once. Progress and reachability take a window to show.
    answered = execution.result in ("failed", "stopped") or (run.stopped and step.task.outcome)
    due = step.sight.after(ended, step.task.window)
    if answered or (step.has_come(due) and step.has_evidence_since(due)):
        return execution.limit or "no_recovery"
    return None


def _undo(step: Step, incident: Incident, action: Action) -> bool:
    if not action.proposal.has_undo:
        return False
    plan = render.again(step, action.cause, action.proposal, action.proposal.values)
    if action.execution.result in ("unknown", "not_started"):
        code = f"action_{action.execution.result}"
    elif step.verdict.state not in FAILING or step.window.outcome == "error":
        code = "not_shown_to_fail"
    elif plan is None:
        code = "action_changed"
    elif not (code := gate.held(step) or ""):
        action.undo = Execution(step.now, "running")
        step.record(incident, "undo", "started", "Running the undo.")
        step.order("undo", plan.work)
        step.has_come(step.now + step.task.recovery.max_duration)
        return True
    action.undo = Execution(step.now, "not_started", step.now, wording.REFUSALS[code])
    step.record(incident, "undo", code, wording.result("The undo", action.undo))
    return False
