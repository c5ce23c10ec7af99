"""An incident's life: it opens on a verdict that calls for a notice, and resolves on evidence alone."""

from watchd.events import NEEDS_PERSON
from watchd.recovery import approvals, caps, gate, notices, recheck, wording
from watchd.recovery.response import Response
from watchd.runs import lifecycle, liveness, service
from watchd.runs.downtime import Downtime
from watchd.runs.incident import Incident
from watchd.tasks.recovery import CAUSES
from watchd.verdicts.judge import has_expired
from watchd.views import summary_of


def respond(response: Response) -> None:
    """Everything that follows from the run's latest verdict."""
    run = response.run
    if expire(response, response.downtime):
        return
    caps.enforce(response)
    if run.incident:
        recheck.enforce_limits(response, run.incident)
    unseen = (response.window.worker_gone and not run.basis) or (response.window.source_error and not run.stopped)
    if unseen and response.verdict.state == "uncertain":
        return  # the source or worker gets one notice, and nothing is concluded about runs that cannot be seen
    if service.died_with_its_service(run):
        _leave_to_its_service(response)
        return
    notices.alerts(response)
    troubled = _calls_for_notice(response)
    if troubled:
        _track(response)
    incident = run.incident
    if incident is None:
        return
    _note_delivery(response, incident)
    if not incident.executing and _try_to_close(response, incident, troubled):
        return
    approvals.review(response, incident)
    recheck.conclude(response, incident)
    if not (incident.decision in gate.BLOCKS and _is_superseded(response, incident)):  # a held action is stale by then
        gate.consider(response, incident)
    if response.verdict.escalate:
        response.escalate(incident, "overdue")
    notices.announce(response, incident, troubled)
    if _is_superseded(response, incident):
        close_run(response, "superseded")


def _leave_to_its_service(response: Response) -> None:
    run = response.run
    if run.incident:
        approvals.void(response, run.incident, "the incident has changed")
    may_live = liveness.living(run) or (not run.gone and response.now < service.working_until(run, response.task))
    if service.has_crashed(run) and run.liveness.crash_told_by is None:
        response.wake_at(response.now + 1)
    elif run.is_instance and not (may_live or (run.incident and run.incident.executing)):
        close_run(response, "ended")  # or its lost turn would seem stuck once the service is back


def close(response: Response, resolution: str) -> None:
    incident = response.run.incident
    assert incident
    approvals.void(response, incident, "the incident has closed")
    incident.closed_at, incident.resolution = response.now, resolution
    response.record(incident, "closed", resolution, wording.RESOLUTIONS[resolution])
    if resolution in ("resolved", "replaced"):
        notices.resolved(response, incident)
        # A job that the action has restarted may have begun a turn, which has then kept the spent attempt.
        if (action := incident.action) and (
            incident.turn == response.run.turn.number or response.run.handling.attempts
        ):
            response.run.handling.recovered += 1
            response.good_nudge = incident.id if action.proposal.kind == "nudge" else None
    response.run.handling.incident = None
    if response.run.service:  # it has no turns, and each death has its own attempts
        response.run.handling.begin_turn(refill=True)
    if response.verdict.state != "complete":
        lifecycle.end_recheck(response.run)


def expire(response: Response, downtime: Downtime) -> bool:
    run = response.run
    acting = run.incident and run.incident.executing
    if over := not acting and has_expired(run, response.task, response.now, downtime):
        close_run(response, "expired")
    return over


def close_run(response: Response, resolution: str) -> None:
    """The run keeps its verdict, and its incident closes unresolved."""
    if incident := response.run.incident:
        if incident.executing:
            response.order("stop")
            recheck.finish(response, incident, "stopped", "the run was closed")
        close(response, resolution)
    lifecycle.close(response.run, dismissed=resolution == "closed")
    response.changed, response.lapsed = True, resolution != "closed"


def _calls_for_notice(response: Response) -> bool:
    state = response.trouble
    if state == "waiting" and (wait := response.window.dependency):
        # Someone at the keyboard will answer a prompt soon, and should not be paged about it.
        delay = response.task.notify_after_for(may_be_answered=wait.may_be_answered)
        return wait.kind in NEEDS_PERSON and (wait.declared or wait.waited_s >= delay)
    return state in CAUSES or state == "uncertain"


def _track(response: Response) -> None:
    run, state = response.run, response.trouble
    if run.incident and run.incident.turn != run.turn.number and not run.incident.executing:
        close(response, "superseded")
    incident = run.incident
    if incident is None:
        run.handling.incidents += 1
        unique = f"incident {run.id} {run.liveness.arrived_at} {run.handling.incidents}"
        name = response.world.hasher.exact(unique, size=6)
        incident = run.handling.incident = Incident(name, run.id, response.now, run.turn.number, state, response.now)
    if incident.cause != state or not incident.causes:
        incident.cause, incident.cause_at = state, response.now
        incident.causes = list(dict.fromkeys([*incident.causes, state]))
        response.record(incident, "verdict", state, wording.trouble(run, state))
    if state in ("stuck", "failed"):
        incident.gains = run.progress.gains


def _note_delivery(response: Response, incident: Incident) -> None:
    execution = incident.action and incident.action.execution
    if execution and execution.result == "sent" and response.run.liveness.nudge_seen_at >= execution.started_at:
        execution.result, execution.ended_at = "seen", response.now
        response.record(incident, "action", "seen", "The message reached the agent.")


def _try_to_close(response: Response, incident: Incident, troubled: bool) -> bool:
    state = response.verdict.state
    if response.verifying:
        return False
    if state == "complete" and _is_of_other_work(response, incident):
        close(response, "superseded")
    elif not troubled and all(_has_cleared(response, incident, cause) for cause in incident.causes):
        if incident.action:
            response.record(incident, "recheck", "recovered", summary_of(response.run))
        close(response, "resolved")
    elif _was_replaced(response, incident):
        close(response, "replaced")
        lifecycle.close(response.run, dismissed=False)
    elif state == "ended" and not _between_halt_and_message(response, incident):
        if incident.action and incident.turn == response.run.turn.number and response.window.claimed:
            response.escalate(incident, "no_recovery")
            notices.announce(response, incident, troubled)
        close(response, "ended")
    return response.run.incident is None


def _is_of_other_work(response: Response, incident: Incident) -> bool:
    """Tonight's job does not put last night's right, unless watchd started it. Nor does a service's next turn."""
    run = response.run
    other_work = run.is_instance or (run.turn.of_new_execution and not run.handling.attempts)
    return incident.turn != run.turn.number and other_work


def _is_superseded(response: Response, incident: Incident) -> bool:
    """A later run has done what this one did not. What watchd is in the middle of doing is seen through first."""
    run, over = response.run, response.run.stopped or response.run.gone
    acting = incident.executing or incident.phase in ("ready", "rechecking")
    busy = acting or response.verifying or gate.is_deciding(response, incident)
    return over and not (busy or run.waits.open) and response.world.has_later_complete(run)


def _between_halt_and_message(response: Response, incident: Incident) -> bool:
    action = incident.action
    interrupting = action and action.proposal.kind == "interrupt" and action.execution.result == "sent"
    return bool(interrupting and response.window.idle and not response.run.stopped and incident.escalated is None)


def _has_cleared(response: Response, incident: Incident, cause: str) -> bool:
    window, loop = response.window, response.run.progress.loop
    return response.verdict.state == "complete" or {
        "stuck": response.run.progress.gains > incident.gains,
        "failed": response.run.progress.gains > incident.gains,
        "false_success": False,
        "repeating": loop.rule is None or (response.run.stopped and not loop.streak),
        "unreachable": window.reachability == "up",
        "waiting": not (window.dependency and window.dependency.kind in NEEDS_PERSON),
    }.get(cause, True)


def _was_replaced(response: Response, incident: Incident) -> bool:
    """Whether a run that the action started has got the result, or the progress, that this one lacked."""
    action = incident.action
    if action is None:
        return False
    outcome_only = "false_success" in incident.causes or ("failed" in incident.causes and response.task.outcome)
    return any(
        (retry.state == "complete" and response.ask_probes(max(retry.at, action.execution.ended_at or 0)))
        or (retry.progressed and not outcome_only and retry.state in ("working", "waiting", "ended"))
        for retry in action.retries.values()
    )
