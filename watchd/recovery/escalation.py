"""An incident that watchd cannot put right goes to a person, once."""

from watchd.recovery import wording
from watchd.recovery.response import Response
from watchd.runs.incident import Incident


def escalate(response: Response, incident: Incident, code: str) -> None:
    if incident.escalated is None:
        incident.escalated = code
        response.record(incident, "escalation", code, wording.ESCALATIONS[code])
