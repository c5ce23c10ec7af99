"""Who is told what, and when."""

from collections.abc import Iterable, Sequence
from typing import Any

from watchd.events import NEEDS_PERSON
from watchd.recovery import gate, notice_text, wording
from watchd.recovery.attention import needs_person
from watchd.recovery.notice_text import Plan, Text
from watchd.recovery.response import Audience, Notice, Response
from watchd.recovery.sending import note_needed, send
from watchd.rules.summary import describe
from watchd.runs.identity import Catalog
from watchd.runs.incident import Incident
from watchd.tasks.task import Task
from watchd.units import clock_time
from watchd.views import approval_view


def announce(response: Response, incident: Incident, troubled: bool) -> None:
    """Sends what the incident still owes. A silence postpones that; it does not cancel it."""
    if response.world.is_silenced(response.run, response.now):
        return
    run, state, owner = response.run, response.trouble, response.task.owner
    escalate_to = response.task.escalate_to or owner
    escalating = incident.escalated is not None and "escalated" not in incident.notified
    # An escalation to the same owner in the same breath says it all.
    said_anyway = escalating and incident.escalated == "overdue" and escalate_to == _owner(response)
    # Each wait needs its own answer, perhaps from someone else.
    since = min((wait.since for wait in run.waits.open.values() if wait.kind in NEEDS_PERSON), default=0)
    if new_wait := troubled and state == "waiting" and since != incident.wait_noticed:
        incident.wait_noticed = since
    if troubled and run.is_capped:
        _stopped_at_cap(response, incident)
    elif troubled and (_first(incident, state) or new_wait) and not said_anyway:
        _tell_of_trouble(response, incident, _owner(response), "all" if needs_person(response) else "always")
    if (asking := _pending_approval(incident)) and _first(incident, asking["approval"]["id"]):
        text = _text(response, incident)._replace(headline="needs approval")
        send(response, incident, "approval.requested", owner, text, **asking)
    if escalating and _first(incident, "escalated"):
        _escalation(response, incident, escalate_to)
    if (troubled or asking) and needs_person(response):
        _hand_over(response, incident)
        _remind(response, incident)


def resolved(response: Response, incident: Incident) -> None:
    if not incident.notified or response.world.is_silenced(response.run, response.now):
        return
    text = notice_text.resolution(response, incident)
    owners: list[str | None] = [*incident.told] or [response.task.owner]
    for owner in owners:
        send(response, incident, "incident.resolved", owner, text, "all" if owner in incident.needed else "always")


def alerts(response: Response) -> None:
    handling = response.run.handling
    for alert in response.verdict.alerts:
        if alert not in handling.alerted and not response.world.is_silenced(response.run, response.now):
            handling.alerted.append(alert)
            response.changed = True
            if alert == response.trouble:
                continue  # its incident's notice says what watchd does about it
            summary = describe(response.verdict.alert_summaries[alert], response.window)
            send(response, None, f"alert.{alert}", response.task.owner, notice_text.alert(response, alert, summary))


def _first(incident: Incident, what: str) -> bool:
    if first := what not in incident.notified:
        incident.notified.append(what)
    return first


def _owner(response: Response) -> str | None:
    wait = response.window.dependency
    return wait.owner if wait and wait.owner and response.world.has_owner(wait.owner) else response.task.owner


def _pending_approval(incident: Incident) -> dict[str, Any]:
    """As a notice's further data."""
    approval = incident.approval
    return {"approval": approval_view(approval)} if approval and approval.status == "pending" else {}


def _text(response: Response, incident: Incident) -> Text:
    if response.run.is_capped:
        return notice_text.stopped_at_cap(response.run)
    it, plan = gate.Candidate(response, incident.cause), None
    if it.definition:
        plan = Plan(None if isinstance(it.rendered, str) else it.rendered.proposal, it.why_approval)
    return notice_text.trouble(response, incident, plan, needs_person=needs_person(response))


def _tell_of_trouble(response: Response, incident: Incident, owner: str | None, audience: Audience) -> None:
    state = response.trouble
    text = _text(response, incident)._replace(headline=wording.HEADLINES[state])
    send(response, incident, "alert.repeating" if state == "repeating" else f"run.{state}", owner, text, audience)


def _stopped_at_cap(response: Response, incident: Incident) -> None:
    """An owner who has heard of the cap already now hears only of the failure."""
    reached = response.run.cap.reached
    if _first(incident, "cap"):
        kind, limit = "run.failed" if reached and reached.told else "cap.reached", reached.limit if reached else None
        send(response, incident, kind, response.task.owner, _text(response, incident), limit=limit, stopped=True)


def _escalation(response: Response, incident: Incident, owner: str | None) -> None:
    run, action = response.run, incident.action
    data: dict[str, Any] = {
        "escalation": incident.escalated,
        "tried": action and action.proposal.shown,
        "action_cost_usd": action and action.spent(run.cost.totals.cost_usd),
        "missing": wording.still_missing(run),
    }
    send(response, incident, "incident.escalated", owner, _text(response, incident), **data)


def _hand_over(response: Response, incident: Incident) -> None:
    """To owners who last heard that watchd was at work on it. Their channels that left that out hear of it now."""
    for owner in incident.told:
        if owner in incident.left_out and response.world.leaves_out_notices(owner):
            if response.trouble == incident.cause:
                _tell_of_trouble(response, incident, owner, "needs_person")
        elif owner in incident.left_out or owner not in incident.needed:
            note_needed(response, incident, owner)


def _remind(response: Response, incident: Incident) -> None:
    task, every = response.task, response.task.remind
    # A reload may have given the task another owner, or its first.
    owners = [it for it in dict.fromkeys([*incident.needed, _owner(response)]) if it and response.world.has_owner(it)]
    if not (every and owners) or incident.acknowledged_by or task.mode == "observe":
        return
    if response.wake_at(incident.needed_at + every):
        incident.reminders += 1
        text = notice_text.reminder(response, incident, _text(response, incident))
        for owner in owners:
            asking = _pending_approval(incident) if owner == task.owner else {}  # its link is that owner's alone
            send(response, incident, "incident.reminder", owner, text, reminder=incident.reminders, **asking)
        response.wake_at(response.now + every)


def brake_on(catalog: Catalog, held: Sequence[str], failed: Sequence[tuple[Task, str]], began: float) -> list[Notice]:
    """To the owners of those runs, and to all who have an action for a state that is `held`."""
    states, since = " or ".join(sorted({state for _, state in failed})), clock_time(began)
    summary = f"{len(failed)} runs have become {states} since {since}, so watchd is holding its actions for such runs."
    advice = "Look for a cause that they share. To let the held actions go ahead, close the runs that need none."
    acting = [it for it in catalog.all_tasks if it.mode == "recover" and any(map(it.recovery.action_for, held))]
    tasks = [*(task for task, _ in failed), *acting]
    return to_owners(tasks, "brake.on", "the brake is on", summary, f"{advice} Details: watchd status")


def to_owners(tasks: Iterable[Task], kind: str, title: str, summary: str, advice: str, **more: str) -> list[Notice]:
    """For a trouble that is no single run's."""
    data = {"run": None, "task": None, **more, "title": title, "summary": summary, "text": f"{summary}\n{advice}"}
    owners = {task.owner for task in tasks if task.owner and task.mode != "observe"}
    return [Notice(kind, owner, data) for owner in sorted(owners)]
