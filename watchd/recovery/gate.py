"""The one gate that every action passes. It either starts the action, or records why not.

The gate is asked again at each look, and an action starts in the same step as its last check, so nothing
runs on conditions that held earlier. The start is committed before the daemon performs it.
"""

from watchd.recovery import approvals, escalation, render, wording
from watchd.recovery.response import Plan, Route, Step
from watchd.runs.incident import Action, Execution, Incident

# Failures that share a cause seldom arrive in the same instant. An action waits until none has come for
# a moment, so that the brake sees the whole outage.
GATHER_S = 2
_LONGEST_GATHER_S = 30
_LONGEST_MESSAGE_GATHER_S = 5  # a stopping agent is being held
_DAY = 86400
_HISTORY_S = 3600
_HOLDS = ("run_is_waiting", "paused", "silenced", "braked", "observe_mode", "notify_mode")


def consider(step: Step, incident: Incident) -> None:
    definition = step.task.recovery.action_for(step.verdict.state)
    if definition is None or step.verdict.state != incident.cause:
        incident.ready_at = None
        return None
    if code := _spent(step, incident):
        return _decide(step, incident, code)
    try:
        plan = render.render(step, definition, approvals.values_for(step, incident))
    except render.NoPlanError as error:
        return _decide(step, incident, str(error))
    kind = plan.proposal.kind
    route = step.world.route(step.run, kind) if kind in render.MESSAGES else None
    if kind in render.MESSAGES and route is None:
        return _cannot_deliver(step, incident, "no_route", plan)
    if incident.decision in _HOLDS:
        incident.released_at = step.now
    code = held(step) or _gathering(step, incident, plan)
    if not code and (render.needs_approval(step, definition) or approvals.live(incident)):
        code = approvals.obtain(step, incident, plan)
    if code := code or _outdated(step, incident):
        incident.ready_at = None
        return _decide(step, incident, code, plan)
    if route == "reply" and not step.collecting:
        return _await_collection(step, incident, plan)
    return _start(step, incident, plan, route)


def held(step: Step) -> str | None:
    """Why nothing at all may be done to this run now, whatever the policy says of it."""
    if step.run.is_waiting:
        return "run_is_waiting"
    if step.world.is_paused():
        return "paused"
    if step.world.is_silenced(step.run, step.now):
        return "silenced"
    if step.world.is_braked():
        return "braked"
    return None if step.task.mode == "recover" else f"{step.task.mode}_mode"


def _spent(step: Step, incident: Incident) -> str | None:
    limits = step.task.recovery
    if incident.action:
        return "already_acted"
    if incident.escalated:
        return "already_escalated"
    turn = step.run.turn
    if turn.attempts >= limits.max_attempts or step.run.retry_of:  # a retry is never retried
        return "attempts_spent"
    if step.run.stopped and (turn.stop_lag_s > _HISTORY_S or turn.stop_outcome != step.task.outcome_version):
        return "old_news"
    # Once capped, an incident stays so: a day later its owner has taken over.
    if (
        incident.decision == "daily_cap"
        or step.world.actions_since(step.run.task, step.now - _DAY) >= limits.max_per_day
    ):
        return "daily_cap"
    return None


def _outdated(step: Step, incident: Incident) -> str | None:
    """While recovery was held, or watchd was away, someone may have put it right."""
    woke_at = step.sight.blind[-1][1] if step.sight.blind else 0
    return None if step.has_evidence_since(max(incident.released_at, woke_at)) else "checking_again"


def _gathering(step: Step, incident: Incident, plan: Plan) -> str | None:
    message = plan.proposal.kind in render.MESSAGES
    if message and not step.world.could_brake():
        return None
    latest = incident.cause_at + (_LONGEST_MESSAGE_GATHER_S if message else _LONGEST_GATHER_S)
    return None if step.has_come(min(step.world.last_failure_at() + GATHER_S, latest)) else "gathering"


def _decide(step: Step, incident: Incident, code: str, plan: Plan | None = None) -> None:
    action = incident.action
    if code == "already_acted" and action and action.cause == incident.cause:
        return  # the re-check is under way, and nothing new is being refused
    if code == "already_escalated" and incident.approval and incident.approval.cause == incident.cause:
        return
    if incident.decision != code:
        incident.decision = code
        step.record(incident, "decision", code, wording.decision(code, plan.proposal if plan else None))


def _await_collection(step: Step, incident: Incident, plan: Plan) -> None:
    incident.ready_at = incident.ready_at or step.now
    if step.has_come(step.sight.after(incident.ready_at, min(step.task.window, step.task.recovery.max_duration))):
        _cannot_deliver(step, incident, "not_collected", plan)
    else:
        _decide(step, incident, "ready", plan)


def _cannot_deliver(step: Step, incident: Incident, code: str, plan: Plan) -> None:
    _decide(step, incident, code, plan)
    if incident.ready_at is not None:  # the owner was told that a message would go
        incident.ready_at = None
        escalation.escalate(step, incident, code)


def _start(step: Step, incident: Incident, plan: Plan, route: Route | None) -> None:
    run = step.run
    run.turn.attempts += 1
    execution = Execution(step.now, "sent" if route else "running")
    incident.action = Action(plan.proposal, incident.cause, execution, run.stops, run.gains, run.totals.cost_usd)
    incident.decision, incident.ready_at, step.started = "started", None, True
    step.record(incident, "action", "started", wording.decision("started", plan.proposal))
    step.order(route or "start", plan.work)
    step.has_come(step.now + min(step.task.window, step.task.recovery.max_duration))
