"""An incident's life: it opens on a verdict that calls for a notice, and resolves on evidence alone."""

from watchd.events import NEEDS_PERSON
from watchd.recovery import approvals, escalation, gate, notices, recheck, wording
from watchd.recovery.response import Step
from watchd.runs.incident import Incident
from watchd.tasks.recovery import FAILING
from watchd.views import summary_of


def respond(step: Step) -> None:
    """Everything that follows from the run's latest verdict."""
    run = step.run
    if run.incident:
        recheck.enforce_limits(step, run.incident)
    if step.window.source_error and step.verdict.state == "uncertain" and not run.stopped:
        return  # the source gets one notice, and nothing is concluded about runs that cannot be seen
    notices.alerts(step)
    troubled = _calls_for_notice(step)
    if troubled:
        _track(step)
    incident = run.incident
    if incident is None:
        return
    _note_delivery(step, incident)
    if not incident.executing and _try_to_close(step, incident, troubled):
        return
    approvals.review(step, incident)
    recheck.conclude(step, incident)
    gate.consider(step, incident)
    if step.verdict.escalate:
        escalation.escalate(step, incident, "overdue")
    notices.announce(step, incident, troubled)


def close(step: Step, resolution: str) -> None:
    incident = step.run.incident
    assert incident
    approvals.void(step, incident, "the incident has closed")
    incident.closed_at, incident.resolution = step.now, resolution
    step.record(incident, "closed", resolution, wording.RESOLUTIONS[resolution])
    if resolution in ("resolved", "replaced"):
        notices.resolved(step, incident)
    step.run.incident = None
    step.run.turn.retried &= step.verdict.state == "complete"


def close_run(step: Step, resolution: str) -> None:
    """The run keeps its verdict, and its incident closes unresolved."""
    if incident := step.run.incident:
        if incident.executing:
            step.order("stop")
            recheck.finish(step, incident, "stopped", "the run was closed")
        close(step, resolution)
    step.run.closed = step.changed = True
    step.run.dismissed = resolution == "closed"


def _calls_for_notice(step: Step) -> bool:
    state, wait = step.verdict.state, step.window.dependency
    if state == "waiting" and wait:
        # Someone at the keyboard will answer a prompt soon, and should not be paged about it.
        return wait.kind in NEEDS_PERSON and (wait.declared or wait.waited_s >= step.task.notify_after)
    return state in (*FAILING, "uncertain")


def _track(step: Step) -> None:
    run, state = step.run, step.verdict.state
    if run.incident and run.incident.turn != run.turn.number and not run.incident.executing:
        close(step, "superseded")
    incident = run.incident
    if incident is None:
        run.incidents += 1
        name = step.world.hasher.exact(f"incident {run.id} {run.arrived_at} {run.incidents}", size=6)
        incident = run.incident = Incident(name, run.id, step.now, run.turn.number, state, step.now)
    if incident.cause != state or not incident.causes:
        incident.cause, incident.cause_at = state, step.now
        incident.causes += [state] * (state not in incident.causes)
        step.record(incident, "verdict", state, summary_of(run))
    if state in ("stuck", "failed"):
        incident.gains = run.gains


def _note_delivery(step: Step, incident: Incident) -> None:
    execution = incident.action and incident.action.execution
    if execution and execution.result == "seen" and execution.ended_at is None:
        execution.ended_at = step.now
        step.record(incident, "action", "seen", "The message reached the agent.")


def _try_to_close(step: Step, incident: Incident, troubled: bool) -> bool:
    state = step.verdict.state
    if step.verifying:
        return False
    if not troubled and all(_has_cleared(step, incident, cause) for cause in incident.causes):
        if incident.action:
            step.record(incident, "recheck", "recovered", summary_of(step.run))
        close(step, "resolved")
    elif _was_replaced(step, incident):
        close(step, "replaced")
        step.run.closed = True
    elif state == "ended" and not _between_halt_and_message(step, incident):
        if incident.action and incident.turn == step.run.turn.number and step.window.claimed:
            escalation.escalate(step, incident, "no_recovery")
            notices.announce(step, incident, troubled)
        close(step, "ended")
    return step.run.incident is None


def _between_halt_and_message(step: Step, incident: Incident) -> bool:
    action = incident.action
    interrupting = action and action.proposal.kind == "interrupt" and action.execution.result == "sent"
    return bool(interrupting and step.window.idle and not step.run.stopped and incident.escalated is None)


def _has_cleared(step: Step, incident: Incident, cause: str) -> bool:
    window = step.window
    return step.verdict.state == "complete" or {
        "stuck": step.run.gains > incident.gains,
        "failed": step.run.gains > incident.gains,
        "false_success": False,
        "unreachable": window.reachability == "up",
        "waiting": not (window.dependency and window.dependency.kind in NEEDS_PERSON),
    }.get(cause, True)


def _was_replaced(step: Step, incident: Incident) -> bool:
    """Whether a run that the action started has got the result, or the progress, that this one lacked."""
    action = incident.action
    if action is None:
        return False
    outcome_only = "false_success" in incident.causes or ("failed" in incident.causes and step.task.outcome)
    return any(
        (retry.state == "complete" and step.has_evidence_since(max(retry.at, action.execution.ended_at or 0)))
        or (retry.progressed and not outcome_only and retry.state in ("working", "waiting", "ended"))
        for retry in action.retries.values()
    )
