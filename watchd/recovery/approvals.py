"""An approval names one action as rendered, works once, and expires."""

from watchd.privacy.scrub import scrub
from watchd.recovery import render
from watchd.recovery.response import Response
from watchd.runs.identity import directory_of
from watchd.runs.incident import Approval, Incident, Proposal
from watchd.runs.names import folder_of, who
from watchd.units import clock_time
from watchd.views import summary_of

_LIVE = ("pending", "approved")


def values_for(response: Response, incident: Incident) -> dict[str, str]:
    """What was approved is what runs, even if a check has since worded its finding differently."""
    approval, values = live(incident), render.values_now(response)
    frozen = {name: approval.proposal.values[name] for name in ("missing", "step")} if approval else {}
    return values | frozen


def review(response: Response, incident: Incident) -> None:
    """Ends an approval that has expired, or that no longer means what its reader saw."""
    approval = live(incident)
    if approval is None:
        return
    if incident.turn != response.run.turn.number:
        void(response, incident, "a new turn has begun")
    elif incident.cause != approval.cause:
        void(response, incident, f"the run has become {incident.cause}")
    elif response.wake_at(approval.expires_at):
        approval.status = "expired"
        response.record(incident, "approval", "expired", f"Approval {approval.id} expired.")
        response.escalate(incident, "approval_expired")
    elif response.verdict.state == approval.cause and not render.again(
        response, approval.cause, approval.proposal, values_for(response, incident)
    ):
        void(response, incident, "the action has changed")


def void(response: Response, incident: Incident, why: str) -> None:
    if approval := live(incident):
        approval.status, approval.why_void = "void", why
        response.record(incident, "approval", "void", f"Approval {approval.id} is void: {why}.")


def decide(response: Response, incident: Incident, *, approve: bool, by: str) -> None:
    approval = incident.approval
    assert approval and approval.status == "pending"
    approval.status, approval.decided_by, approval.decided_at = "approved" if approve else "denied", by, response.now
    response.record(incident, "approval", approval.status, f"Approval {approval.id} was {approval.status} by {by}.")
    if not approve:
        response.escalate(incident, "approval_denied")


def live(incident: Incident) -> Approval | None:
    approval = incident.approval
    return approval if approval and approval.status in _LIVE and incident.action is None else None


def request(response: Response, incident: Incident, proposal: Proposal, why: str | None) -> None:
    if live(incident):
        return
    run, task, world = response.run, response.task, response.world
    worker, directory = run.identity.worker, directory_of(run, task)
    path = str(directory) if directory and proposal.kind in ("command", "resume") else None
    incident.approvals += 1
    approval = incident.approval = Approval(
        id=world.hasher.exact(f"approval {incident.id} {incident.approvals}", size=6),
        incident=incident.id,
        run=run.id,
        task=run.task,
        cause=incident.cause,
        proposal=proposal,
        evidence=summary_of(run),
        requested_at=response.now,
        expires_at=response.now + task.recovery.approval_ttl,
        why=why,
        owner=task.owner,
        name=who(run, world.hasher)["name"],
        host=worker.host if worker else world.node and (task.node or run.identity.node),
        directory=path and scrub(path, world.secrets),
        folder=folder_of(path, world.hasher),
    )
    response.wake_at(approval.expires_at)
    text = f"Approval {approval.id} is requested until {clock_time(approval.expires_at)}: {proposal.shown}"
    response.record(incident, "approval", "requested", text)
