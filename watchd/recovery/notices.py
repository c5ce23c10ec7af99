"""Who is told what, and only once."""

from typing import Any

from watchd.events import NEEDS_PERSON
from watchd.recovery import wording
from watchd.recovery.response import Notice, Response
from watchd.rules.summary import describe
from watchd.runs.incident import Incident
from watchd.units import clock_time, dollars, timestamp
from watchd.views import approval_view, summary_of


def announce(response: Response, incident: Incident, troubled: bool) -> None:
    """Sends what the incident still owes. A silence postpones that; it does not cancel it."""
    if response.world.is_silenced(response.run, response.now):
        return
    state, approval = response.verdict.state, incident.approval
    escalate_to = response.task.escalate_to or response.task.owner
    escalating = incident.escalated is not None and "escalated" not in incident.notified
    # An escalation to the same owner in the same breath says it all.
    said_anyway = escalating and incident.escalated == "overdue" and escalate_to == _owner(response)
    # Each wait needs its own answer, perhaps from someone else.
    since = min((wait.since for wait in response.run.waits.open.values() if wait.kind in NEEDS_PERSON), default=0)
    if new_wait := troubled and state == "waiting" and since != incident.wait_noticed:
        incident.wait_noticed = since
    if troubled and (_first(incident, state) or new_wait) and not said_anyway:
        lines = [wording.watchd_did(response, incident), wording.advice(response)]
        _send(
            response,
            incident,
            f"run.{state}",
            _owner(response),
            wording.HEADLINES[state],
            summary_of(response.run),
            lines,
        )
    if approval and approval.status == "pending" and _first(incident, approval.id):
        lines = [f"watchd wants to run: {approval.proposal.shown}", f"Decide by {clock_time(approval.expires_at)}."]
        data = {"approval": approval_view(approval)}
        _send(
            response,
            incident,
            "approval.requested",
            response.task.owner,
            "needs approval",
            approval.evidence,
            lines,
            data,
        )
    if escalating and _first(incident, "escalated"):
        _escalation(response, incident, escalate_to)


def resolved(response: Response, incident: Incident) -> None:
    if not incident.notified or response.world.is_silenced(response.run, response.now):
        return
    replaced = incident.resolution == "replaced"
    summary = wording.RESOLUTIONS["replaced"] if replaced else f"No longer {incident.cause}. {summary_of(response.run)}"
    lines = [wording.tried(response.run, incident.action)] if incident.action else []
    owners: list[str | None] = [*incident.told] or [response.task.owner]
    for owner in owners:
        _send(response, incident, "incident.resolved", owner, "is back on track", summary, lines)


def alerts(response: Response) -> None:
    handling = response.run.handling
    for alert in response.verdict.alerts:
        if alert not in handling.alerted and not response.world.is_silenced(response.run, response.now):
            handling.alerted.append(alert)
            response.changed = True
            summary = describe(response.verdict.alert_summaries[alert], response.window)
            headline = wording.HEADLINES.get(alert, f"raised {alert}")
            _send(response, None, f"alert.{alert}", response.task.owner, headline, summary, [wording.ALERT_ADVICE])


def _first(incident: Incident, what: str) -> bool:
    first = what not in incident.notified
    incident.notified += [what] * first
    return first


def _owner(response: Response) -> str | None:
    wait = response.window.dependency
    return wait.owner if wait and wait.owner and response.world.has_owner(wait.owner) else response.task.owner


def _escalation(response: Response, incident: Incident, owner: str | None) -> None:
    run, action = response.run, incident.action
    why = wording.ESCALATIONS[incident.escalated or ""]
    tried = wording.tried(run, action) if action else "watchd took no action."
    data = {
        "escalation": incident.escalated,
        "tried": action and action.proposal.shown,
        "action_cost_usd": action and wording.action_cost(run, action),
        "missing": wording.still_missing(run),
    }
    summary = f"{why} {wording.still_missing(run)}"
    _send(
        response, incident, "incident.escalated", owner, "needs you", summary, [tried, wording.advice(response)], data
    )


def _send(
    response: Response,
    incident: Incident | None,
    kind: str,
    owner: str | None,
    headline: str,
    summary: str,
    lines: list[str],
    more: dict[str, Any] | None = None,
) -> None:
    run, verdict = response.run, response.verdict
    sent = owner is not None and response.task.mode != "observe"
    if incident:
        outcome = "sent" if sent else "no_owner" if owner is None else "observe_mode"
        response.record(incident, "notice", outcome, wording.NOTICES[outcome].format(kind=kind, owner=owner))
    if not sent or owner is None:
        return
    if incident and owner not in incident.told:
        incident.told.append(owner)
    since = incident.opened_at if incident else response.now
    cost = run.cost.totals.cost_usd
    facts = f"Run {run.id}, since {clock_time(since)}. Cost so far: {dollars(cost)}."
    data = {
        "run": run.id,
        "task": run.task,
        "state": verdict.state,
        "reasons": list(verdict.reasons),
        "incident": incident and incident.id,
        "decision": incident and incident.decision,
        "since": timestamp(since),
        "cost_usd": None if cost is None else round(cost, 6),
        "title": f"{run.task or run.id} {headline}",
        "summary": f"{summary} {lines[0]}".strip() if kind.startswith("run.") else summary,
        "text": "\n".join(line for line in (summary, facts, *lines) if line),
    }
    response.notices.append(Notice(kind, owner, data | (more or {})))
