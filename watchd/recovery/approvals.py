"""An approval names one action as rendered, works once, and expires."""

from watchd.recovery import escalation, render
from watchd.recovery.response import Plan, Step
from watchd.runs.incident import Approval, Incident
from watchd.units import clock_time
from watchd.views import summary_of

_LIVE = ("pending", "approved")


def values_for(step: Step, incident: Incident) -> dict[str, str]:
    """What was approved is what runs, even if a check has since worded its finding differently."""
    approval, values = live(incident), render.values_now(step)
    frozen = {name: approval.proposal.values[name] for name in ("missing", "step")} if approval else {}
    return values | frozen


def obtain(step: Step, incident: Incident, plan: Plan) -> str | None:
    """None if this very plan is approved and the evidence has been looked at again since; else a reason code."""
    approval = live(incident)
    if approval is None:
        _request(step, incident, plan)
        return "needs_approval"
    if approval.decided_at is None:
        return "needs_approval"
    return None if step.has_evidence_since(approval.decided_at) else "checking_again"


def review(step: Step, incident: Incident) -> None:
    """Ends an approval that has expired, or that no longer means what its reader saw."""
    approval = live(incident)
    if approval is None:
        return
    if incident.cause != approval.cause or incident.turn != step.run.turn.number:
        void(step, incident, "the incident has changed")
    elif step.has_come(approval.expires_at):
        approval.status = "expired"
        step.record(incident, "approval", "expired", f"Approval {approval.id} expired.")
        escalation.escalate(step, incident, "approval_expired")
    elif step.verdict.state == approval.cause and not render.again(
        step, approval.cause, approval.proposal, values_for(step, incident)
    ):
        void(step, incident, "the action has changed")


def void(step: Step, incident: Incident, why: str) -> None:
    if approval := live(incident):
        approval.status = "void"
        step.record(incident, "approval", "void", f"Approval {approval.id} is void: {why}.")


def decide(step: Step, incident: Incident, *, approve: bool, by: str) -> None:
    approval = incident.approval
    assert approval and approval.status == "pending"
    approval.status, approval.decided_by, approval.decided_at = "approved" if approve else "denied", by, step.now
    step.record(incident, "approval", approval.status, f"Approval {approval.id} was {approval.status} by {by}.")
    if not approve:
        escalation.escalate(step, incident, "approval_denied")


def live(incident: Incident) -> Approval | None:
    approval = incident.approval
    return approval if approval and approval.status in _LIVE and incident.action is None else None


def _request(step: Step, incident: Incident, plan: Plan) -> None:
    run = step.run
    incident.approvals += 1
    approval = incident.approval = Approval(
        id=step.world.hasher.exact(f"approval {incident.id} {incident.approvals}", size=6),
        incident=incident.id,
        run=run.id,
        task=run.task,
        cause=incident.cause,
        proposal=plan.proposal,
        evidence=summary_of(run),
        requested_at=step.now,
        expires_at=step.now + step.task.recovery.approval_ttl,
    )
    step.has_come(approval.expires_at)
    text = f"Approval {approval.id} is requested until {clock_time(approval.expires_at)}: {plan.proposal.shown}"
    step.record(incident, "approval", "requested", text)
