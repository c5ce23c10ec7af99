"""Who is told what, and only once."""

from typing import Any

from watchd.events import NEEDS_PERSON
from watchd.recovery import wording
from watchd.recovery.response import Notice, Step
from watchd.rules.summary import describe
from watchd.runs.incident import Incident
from watchd.units import clock_time, dollars, timestamp
from watchd.views import approval_view, summary_of


def announce(step: Step, incident: Incident, troubled: bool) -> None:
    """Sends what the incident still owes. A silence postpones that; it does not cancel it."""
    if step.world.is_silenced(step.run, step.now):
        return
    state, approval = step.verdict.state, incident.approval
    escalate_to = step.task.escalate_to or step.task.owner
    escalating = incident.escalated is not None and "escalated" not in incident.notified
    # An escalation to the same owner in the same breath says it all.
    said_anyway = escalating and incident.escalated == "overdue" and escalate_to == _owner(step)
    # Each wait needs its own answer, perhaps from someone else.
    since = min((wait.since for wait in step.run.waits.values() if wait.kind in NEEDS_PERSON), default=0)
    if troubled and _first(incident, f"waiting {since}" if state == "waiting" else state) and not said_anyway:
        lines = [wording.watchd_did(step, incident), wording.advice(step)]
        _send(step, incident, f"run.{state}", _owner(step), wording.HEADLINES[state], summary_of(step.run), lines)
    if approval and approval.status == "pending" and _first(incident, approval.id):
        lines = [f"watchd wants to run: {approval.proposal.shown}", f"Decide by {clock_time(approval.expires_at)}."]
        data = {"approval": approval_view(approval)}
        _send(step, incident, "approval.requested", step.task.owner, "needs approval", approval.evidence, lines, data)
    if escalating and _first(incident, "escalated"):
        _escalation(step, incident, escalate_to)


def resolved(step: Step, incident: Incident) -> None:
    if not incident.notified or step.world.is_silenced(step.run, step.now):
        return
    replaced = incident.resolution == "replaced"
    summary = wording.RESOLUTIONS["replaced"] if replaced else f"No longer {incident.cause}. {summary_of(step.run)}"
    lines = [wording.tried(step.run, incident.action)] if incident.action else []
    owners: list[str | None] = [*incident.told] or [step.task.owner]
    for owner in owners:
        _send(step, incident, "incident.resolved", owner, "is back on track", summary, lines)


def alerts(step: Step) -> None:
    turn = step.run.turn
    for alert in step.verdict.alerts:
        if alert not in turn.alerted and not step.world.is_silenced(step.run, step.now):
            turn.alerted.append(alert)
            step.changed = True
            summary = describe(step.verdict.alert_summaries[alert], step.window)
            headline = wording.HEADLINES.get(alert, f"raised {alert}")
            _send(step, None, f"alert.{alert}", step.task.owner, headline, summary, [wording.ALERT_ADVICE])


def _first(incident: Incident, what: str) -> bool:
    first = what not in incident.notified
    incident.notified += [what] * first
    return first


def _owner(step: Step) -> str | None:
    wait = step.window.dependency
    return wait.owner if wait and wait.owner and step.world.has_owner(wait.owner) else step.task.owner


def _escalation(step: Step, incident: Incident, owner: str | None) -> None:
    run, action = step.run, incident.action
    why = wording.ESCALATIONS[incident.escalated or ""]
    tried = wording.tried(run, action) if action else "watchd took no action."
    data = {
        "escalation": incident.escalated,
        "tried": action and action.proposal.shown,
        "action_cost_usd": action and wording.action_cost(run, action),
        "missing": wording.still_missing(run),
    }
    summary = f"{why} {wording.still_missing(run)}"
    _send(step, incident, "incident.escalated", owner, "needs you", summary, [tried, wording.advice(step)], data)


def _send(
    step: Step,
    incident: Incident | None,
    kind: str,
    owner: str | None,
    headline: str,
    summary: str,
    lines: list[str],
    more: dict[str, Any] | None = None,
) -> None:
    run, verdict = step.run, step.verdict
    sent = owner is not None and step.task.mode != "observe"
    if incident:
        outcome = "sent" if sent else "no_owner" if owner is None else "observe_mode"
        step.record(incident, "notice", outcome, wording.NOTICES[outcome].format(kind=kind, owner=owner))
    if not sent or owner is None:
        return
    if incident and owner not in incident.told:
        incident.told.append(owner)
    since = incident.opened_at if incident else step.now
    cost = run.totals.cost_usd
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
    step.notices.append(Notice(kind, owner, data | (more or {})))
