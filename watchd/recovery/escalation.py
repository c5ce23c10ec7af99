"""An incident that watchd cannot put right goes to a person, once."""

from watchd.recovery import wording
from watchd.recovery.response import Step
from watchd.runs.incident import Incident


def escalate(step: Step, incident: Incident, code: str) -> None:
    if incident.escalated is None:
        incident.escalated = code
        step.record(incident, "escalation", code, wording.ESCALATIONS[code])
