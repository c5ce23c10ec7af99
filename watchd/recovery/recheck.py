"""After an action starts: holds it to its limits, and decides from evidence alone whether it worked."""

from watchd.recovery import escalation, gate, render, wording
from watchd.recovery.response import Response
from watchd.runs import lifecycle
from watchd.runs.incident import Action, Execution, Incident, Result
from watchd.tasks.recovery import FAILING
from watchd.units import dollars, span

_UNDER_WAY = ("starting", "working", "waiting")


def enforce_limits(response: Response, incident: Incident) -> None:
    action, execution = incident.action, incident.executing
    if not action or not execution or execution.limit:
        return
    limits = response.task.recovery
    if response.has_come(execution.started_at + limits.max_duration):
        execution.limit, text = "time_limit", f"It passed its limit of {span(limits.max_duration)}."
    elif execution is action.execution and _over_cost(response, action):
        execution.limit, text = "cost_limit", f"It passed its limit of {dollars(limits.max_cost_usd)}."
    else:
        return
    response.record(incident, "action", execution.limit, f"{text} Stopping it and its children.")
    response.order("stop")


def finish(response: Response, incident: Incident, result: Result, detail: str | None) -> None:
    """Takes the daemon's report that a command, request or push has come to an end."""
    action, turn = incident.action, response.run.turn
    assert action
    execution = incident.executing or action.execution
    execution.result = "unknown" if execution.orphan else result
    execution.ended_at, execution.detail = response.now, detail
    if execution is action.undo:
        response.record(incident, "undo", execution.result, wording.result("The undo", execution))
        return
    text = wording.result("The action", execution)
    if wording.action_cost(response.run, action) is None:
        text += " Its cost is unknown, so only time bounded it."
    response.record(incident, "action", execution.result, text)
    if action.proposal.kind not in render.MESSAGES and result != "not_started" and incident.turn == turn.number:
        lifecycle.begin_recheck(response.run, response.now)


def after_restart(response: Response, incident: Incident) -> None:
    """What was running may or may not have happened. It is never started again, but its deadline still holds."""
    if execution := incident.executing:
        execution.orphan, execution.limit = True, None
        response.record(incident, "action", "restarted", "watchd restarted while this ran, so its result is unknown.")
        response.order("adopt")


def conclude(response: Response, incident: Incident) -> None:
    """For an incident that has not resolved: has the action failed yet?"""
    action = incident.action
    if not action or incident.executing or incident.turn != response.run.turn.number:
        return
    if action.failure is None:
        message = action.proposal.kind in render.MESSAGES
        action.failure = _message_failure(response, action) if message else _command_failure(response, action)
        if action.failure is None:
            return
        response.record(incident, "recheck", action.failure, wording.still_missing(response.run))
        # A message to a stopped agent started a turn, and watchd stops only what it started.
        action.halt = message and action.failure.endswith("_limit") and action.cause != "stuck"
        if action.halt and not response.run.stopped and response.world.route(response.run, "halt") == "push":
            action.halt = False
            response.record(incident, "action", "halted", "Told the runtime to stop the turn that the message started.")
            response.order("halt")
        if not message and _undo(response, incident, action):
            return  # the escalation waits, so that it can say how the undo went
    escalation.escalate(response, incident, action.failure)


def _over_cost(response: Response, action: Action) -> bool:
    return (wording.action_cost(response.run, action) or 0) > response.task.recovery.max_cost_usd


def _message_failure(response: Response, action: Action) -> str | None:
    state, execution = response.verdict.state, action.execution
    if execution.result not in ("sent", "seen"):
        return "not_delivered"
    if response.run.is_waiting or response.verifying:
        return None
    if (response.run.turn.stops > action.stops and state not in _UNDER_WAY) or (
        state in FAILING and state != action.cause
    ):
        return "no_recovery"
    if _over_cost(response, action):
        return "cost_limit"
    began = execution.started_at + response.run.timers.waited_s - action.waited_s
    deadlines = {"time_limit": began + response.task.recovery.max_duration}
    if state == action.cause:
        deadlines["no_recovery"] = response.downtime.after_uptime(began, response.task.window)
    code = min(deadlines, key=deadlines.__getitem__)
    return code if response.has_come(deadlines[code]) and response.has_evidence_since(deadlines[code]) else None


def _command_failure(response: Response, action: Action) -> str | None:
    execution, run = action.execution, response.run
    if execution.result == "not_started":
        return "not_started"
    ended = max([execution.ended_at or response.now, *(retry.at for retry in action.retries.values())])
    if not response.has_evidence_since(ended) or not response.window.settled:
        return None
    if response.verdict.state in _UNDER_WAY or any(retry.state in _UNDER_WAY for retry in action.retries.values()):
        return None
    # An outcome check answers at once. Progress and reachability take a window to show.
    answered = execution.result in ("failed", "stopped") or (run.stopped and response.task.outcome)
    due = response.downtime.after_uptime(ended, response.task.window)
    if answered or (response.has_come(due) and response.has_evidence_since(due)):
        return execution.limit or "no_recovery"
    return None


def _undo(response: Response, incident: Incident, action: Action) -> bool:
    if not action.proposal.has_undo:
        return False
    plan = render.again(response, action.cause, action.proposal, action.proposal.values)
    if action.execution.result in ("unknown", "not_started"):
        code = f"action_{action.execution.result}"
    elif response.verdict.state not in FAILING or response.window.outcome == "error":
        code = "not_shown_to_fail"
    elif plan is None:
        code = "action_changed"
    elif not (code := gate.blocked(response) or ""):
        action.undo = Execution(response.now, "running")
        response.record(incident, "undo", "started", "Running the undo.")
        response.order("undo", plan.work)
        response.has_come(response.now + response.task.recovery.max_duration)
        return True
    action.undo = Execution(response.now, "not_started", response.now, wording.REFUSALS[code])
    response.record(incident, "undo", code, wording.result("The undo", action.undo))
    return False
