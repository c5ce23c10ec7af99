"""Whether an incident needs a person, or watchd is still putting it right. Pages and notices both go by this."""

from watchd.recovery import gate
from watchd.recovery.response import Response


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
