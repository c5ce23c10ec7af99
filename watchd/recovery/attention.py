"""Whether an incident needs a person, or watchd is still putting it right. Pages and notices both go by this."""

from watchd.recovery import gate, wording
from watchd.recovery.response import Response
from watchd.runs.incident import Approval


def needs_person(response: Response) -> bool:
    """It changes nothing. A silence or an acknowledgement makes no difference to it."""
    incident = response.run.incident
    if incident is None:
        return False
    phase, unchanged = incident.phase, response.trouble == incident.cause
    if phase == "escalated" or (unchanged and incident.cause == "waiting"):
        return True
    if phase == "approval" and incident.approval:
        return incident.approval.status == "pending" or (unchanged and incident.decision not in gate.STEPS)
    return phase == "open" and unchanged and not gate.is_deciding(response, incident)


def why_held(response: Response, approval: Approval) -> str | None:
    """What keeps the action from starting, or would if it were approved now."""
    incident = response.run.incident
    if approval.status not in ("pending", "approved") or not incident or incident.action:
        return None
    if code := gate.refusal(gate.Candidate(response, approval.cause), gate.BLOCKS):
        return wording.REFUSALS[code]
    if response.window.source_error:
        return "watchd cannot see the run just now"
    if response.trouble != approval.cause:
        return f"the run is {response.verdict.state} just now, and the action is only for {approval.cause}"
    return None if incident.decision in gate.BLOCKS else wording.REFUSALS.get(incident.decision or "")
