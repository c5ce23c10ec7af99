"""The one gate that every action passes. It either starts the action, or records why not.

The gate is asked again at each look, and an action starts in the same step as its last check, so nothing
runs on conditions that held earlier. The start is committed before the daemon performs it.
"""

from watchd.recovery import approvals, escalation, render, wording
from watchd.recovery.response import MessagePath, Plan, Response
from watchd.runs.incident import Action, Execution, Incident

# Failures that share a cause seldom arrive in the same instant. An action waits until none has come for
# a moment, so that the brake sees the whole outage.
GATHER_S = 2
_LONGEST_GATHER_S = 30
_LONGEST_MESSAGE_GATHER_S = 5  # a stopping agent is being held
_DAY = 86400
_HISTORY_S = 3600
_BLOCKS = ("run_is_waiting", "paused", "silenced", "braked", "observe_mode", "notify_mode")


def consider(response: Response, incident: Incident) -> None:
    definition = response.task.recovery.action_for(response.verdict.state)
    if definition is None or response.verdict.state != incident.cause:
        incident.ready_at = None
        return None
    if code := _spent(response, incident):
        return _decide(response, incident, code)
    try:
        plan = render.render(response, definition, approvals.values_for(response, incident))
    except render.CannotRenderError as error:
        return _decide(response, incident, str(error))
    kind = plan.proposal.kind
    route = response.world.route(response.run, kind) if kind in render.MESSAGES else None
    if kind in render.MESSAGES and route is None:
        return _cannot_deliver(response, incident, "no_route", plan)
    if incident.decision in _BLOCKS:
        incident.released_at = response.now
    code = blocked(response) or _gathering(response, incident, plan)
    if not code and (render.needs_approval(response, definition) or approvals.live(incident)):
        code = approvals.obtain(response, incident, plan)
    if code := code or _outdated(response, incident):
        incident.ready_at = None
        return _decide(response, incident, code, plan)
    if route == "reply" and not response.collecting:
        return _await_collection(response, incident, plan)
    return _start(response, incident, plan, route)


def blocked(response: Response) -> str | None:
    """Why nothing at all may be done to this run now, whatever the policy says of it."""
    if response.run.is_waiting:
        return "run_is_waiting"
    if response.world.is_paused():
        return "paused"
    if response.world.is_silenced(response.run, response.now):
        return "silenced"
    if response.world.is_braked():
        return "braked"
    return None if response.task.mode == "recover" else f"{response.task.mode}_mode"


def _spent(response: Response, incident: Incident) -> str | None:
    limits = response.task.recovery
    if incident.action:
        return "already_acted"
    if incident.escalated:
        return "already_escalated"
    stop = response.run.turn.stop
    if (
        response.run.handling.attempts >= limits.max_attempts or response.run.identity.retry_of
    ):  # a retry is never retried
        return "attempts_spent"
    if stop and (stop.lag_s > _HISTORY_S or stop.outcome != response.task.outcome_version):
        return "old_news"
    # Once capped, an incident stays so: a day later its owner has taken over.
    if (
        incident.decision == "daily_cap"
        or response.world.actions_since(response.run.task, response.now - _DAY) >= limits.max_per_day
    ):
        return "daily_cap"
    return None


def _outdated(response: Response, incident: Incident) -> str | None:
    """While recovery was held, or watchd was away, someone may have put it right."""
    woke_at = response.downtime.periods[-1][1] if response.downtime.periods else 0
    return None if response.has_evidence_since(max(incident.released_at, woke_at)) else "checking_again"


def _gathering(response: Response, incident: Incident, plan: Plan) -> str | None:
    message = plan.proposal.kind in render.MESSAGES
    if message and not response.world.could_brake():
        return None
    latest = incident.cause_at + (_LONGEST_MESSAGE_GATHER_S if message else _LONGEST_GATHER_S)
    return None if response.has_come(min(response.world.last_failure_at() + GATHER_S, latest)) else "gathering"


def _decide(response: Response, incident: Incident, code: str, plan: Plan | None = None) -> None:
    action = incident.action
    if code == "already_acted" and action and action.cause == incident.cause:
        return  # the re-check is under way, and nothing new is being refused
    if code == "already_escalated" and incident.approval and incident.approval.cause == incident.cause:
        return
    if incident.decision != code:
        incident.decision = code
        response.record(incident, "decision", code, wording.decision(code, plan.proposal if plan else None))


def _await_collection(response: Response, incident: Incident, plan: Plan) -> None:
    incident.ready_at = incident.ready_at or response.now
    if response.has_come(
        response.downtime.after_uptime(
            incident.ready_at, min(response.task.window, response.task.recovery.max_duration)
        )
    ):
        _cannot_deliver(response, incident, "not_collected", plan)
    else:
        _decide(response, incident, "ready", plan)


def _cannot_deliver(response: Response, incident: Incident, code: str, plan: Plan) -> None:
    _decide(response, incident, code, plan)
    if incident.ready_at is not None:  # the owner was told that a message would go
        incident.ready_at = None
        escalation.escalate(response, incident, code)


def _start(response: Response, incident: Incident, plan: Plan, route: MessagePath | None) -> None:
    run = response.run
    run.handling.attempts += 1
    execution = Execution(response.now, "sent" if route else "running")
    incident.action = Action(
        plan.proposal,
        incident.cause,
        execution,
        run.turn.stops,
        run.progress.gains,
        run.cost.totals.cost_usd,
        run.timers.waited_s,
    )
    incident.decision, incident.ready_at, response.started = "started", None, True
    response.record(incident, "action", "started", wording.decision("started", plan.proposal))
    response.order(route or "start", plan.work)
    response.has_come(response.now + min(response.task.window, response.task.recovery.max_duration))
