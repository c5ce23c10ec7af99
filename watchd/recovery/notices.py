"""Who is told what, and only once."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from watchd.events import NEEDS_PERSON
from watchd.recovery import wording
from watchd.recovery.response import Notice, Response
from watchd.rules.summary import describe
from watchd.runs.cap_record import Reached
from watchd.runs.identity import Catalog
from watchd.runs.incident import Incident
from watchd.runs.names import name_and_id, who
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task
from watchd.units import clock_time, timestamp
from watchd.views import approval_view, cost_in_words, summary_of, where_it_runs


def announce(response: Response, incident: Incident, troubled: bool) -> None:
    """Sends what the incident still owes. A silence postpones that; it does not cancel it."""
    if response.world.is_silenced(response.run, response.now):
        return
    run, state, approval, owner = response.run, response.trouble, incident.approval, response.task.owner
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
        lines = [wording.trouble(run, state), _watchd_did(response, incident), wording.advice(run, state)]
        kind = "alert.repeating" if state == "repeating" else f"run.{state}"
        _send(response, incident, kind, _owner(response), wording.HEADLINES[state], lines)
    if approval and approval.status == "pending" and _first(incident, approval.id):
        view = approval_view(approval)
        lines = [approval.evidence, f"watchd wants to run: {view['action']}", f"It would run {where_it_runs(view)}."]
        if approval.why:
            lines.append(f"It asks first because {wording.WHY_APPROVAL[approval.why]}.")
        lines.append(f"Decide by {clock_time(approval.expires_at)}.")
        _send(response, incident, "approval.requested", owner, "needs approval", lines, approval=view)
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
        _send(response, incident, "incident.resolved", owner, "is back on track", [summary, *lines])


def alerts(response: Response) -> None:
    handling = response.run.handling
    for alert in response.verdict.alerts:
        if alert not in handling.alerted and not response.world.is_silenced(response.run, response.now):
            handling.alerted.append(alert)
            response.changed = True
            if alert == response.trouble:
                continue  # its incident's notice says what watchd does about it
            summary = describe(response.verdict.alert_summaries[alert], response.window)
            headline = wording.HEADLINES.get(alert, f"raised {alert}")
            _send(response, None, f"alert.{alert}", response.task.owner, headline, [summary, wording.ALERT_ADVICE])


def _stopped_at_cap(response: Response, incident: Incident) -> None:
    """An owner who has heard of the cap already now hears only of the failure."""
    run, reached = response.run, response.run.cap.reached
    if _first(incident, "cap"):
        kind, limit = "run.failed" if reached and reached.told else "cap.reached", reached.limit if reached else None
        lines = [wording.trouble(run, "failed"), "", wording.advice(run, "failed")]
        _send(response, incident, kind, response.task.owner, "was stopped at its cap", lines, limit=limit, stopped=True)


def cap_not_enforced(response: Response, reached: Reached, why: str) -> None:
    """Past `day_usd`, each further run would say the same."""
    run, world = response.run, response.world
    if not world.is_silenced(run, response.now):
        reached.told = response.changed = True
        if reached.limit != "day_usd" or _is_first_in_a_day(response, why):
            lines, more = [f"{reached.text} {why}", wording.advice(run, "")], {"limit": reached.limit, "stopped": False}
            _send(response, None, "cap.reached", response.task.owner, "has reached its cap", lines, **more)


def cost_unknown(response: Response, why: str) -> None:
    run, kind = response.run, "cap.cost_unknown"
    if kind not in run.handling.alerted and not response.world.is_silenced(run, response.now):
        run.handling.alerted.append(kind)
        response.changed = True
        if _is_first_in_a_day(response, why):
            lines = [why, wording.advice(run, "")]
            _send(response, None, kind, response.task.owner, "has a cap that cannot see its cost", lines)


def _is_first_in_a_day(response: Response, text: str) -> bool:
    about = repr((response.run.task, response.task.owner, response.task.mode, text))
    return response.world.caps.is_first_in_a_day(response.world.hasher.exact(about, size=8), response.now)


def _first(incident: Incident, what: str) -> bool:
    if first := what not in incident.notified:
        incident.notified.append(what)
    return first


def _watchd_did(response: Response, incident: Incident) -> str:
    """The gate's latest word, if it spoke about the present cause."""
    if said := [it.text for it in response.trail if it.incident == incident.id and it.code == incident.decision]:
        return said[-1]
    acts_on_state = response.task.recovery.action_for(response.trouble)
    return wording.decision(incident.decision or "") if acts_on_state and incident.decision in wording.REFUSALS else ""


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
        "action_cost_usd": action and action.spent(run.cost.totals.cost_usd),
        "missing": wording.still_missing(run),
    }
    lines = [f"{why} {wording.still_missing(run)}", tried, wording.advice(run, response.verdict.state)]
    _send(response, incident, "incident.escalated", owner, "needs you", lines, **data)


def _send(
    response: Response, incident: Incident | None, kind: str, to: str | None, title: str, lines: list[str], **more: Any
) -> None:
    """The first of the lines is the summary."""
    run, verdict, owner, (summary, *lines) = response.run, response.verdict, to, lines
    sent = owner is not None and response.task.mode != "observe"
    if incident:
        outcome = "sent" if sent else "no_owner" if owner is None else "observe_mode"
        response.record(incident, "notice", outcome, wording.NOTICES[outcome].format(kind=kind, owner=owner))
    if not sent or owner is None:
        return
    if incident and owner not in incident.told:
        incident.told.append(owner)
    since = incident.opened_at if incident else response.now
    cost, names = run.cost.totals.cost_usd, who(run, response.world.hasher)
    spent = cost_in_words(asdict(run.cost.totals))
    facts = f"Run: {name_and_id(names['name'], run.id)}, since {clock_time(since)}. Cost so far: {spent}."
    data = {
        "run": run.id,
        "task": run.task,
        **names,
        "state": verdict.state,
        "reasons": list(verdict.reasons),
        "incident": incident and incident.id,
        "decision": incident and incident.decision,
        "since": timestamp(since),
        "cost_usd": None if cost is None else round(cost, 6),
        "title": f"{names['name']} {title}",
        "summary": f"{summary} {lines[0]}".strip() if incident and kind.startswith(("run.", "alert.")) else summary,
        "text": "\n".join(line for line in (summary, facts, *lines) if line),
    }
    response.notices.append(Notice(kind, owner, data | more))


def brake_on(catalog: Catalog, held: Sequence[str], failed: Sequence[RunRecord]) -> list[Notice]:
    """To the owners of those runs, and to all who have an action for a state that is `held`."""
    states = " or ".join(sorted({run.verdict.state for run in failed if run.verdict}))
    since = clock_time(min(run.verdict_at for run in failed))
    summary = f"{len(failed)} runs have become {states} since {since}, so watchd is holding its actions for such runs."
    advice = "Look for a cause that they share. To let the held actions go ahead, close the runs that need none."
    acting = [it for it in catalog.all_tasks if it.mode == "recover" and any(map(it.recovery.action_for, held))]
    tasks = [*map(catalog.task_of, failed), *acting]
    return to_owners(tasks, "brake.on", "the brake is on", summary, f"{advice} Details: watchd status")


def to_owners(tasks: Iterable[Task], kind: str, title: str, summary: str, advice: str, **more: str) -> list[Notice]:
    """For a trouble that is no single run's."""
    data = {"run": None, "task": None, **more, "title": title, "summary": summary, "text": f"{summary}\n{advice}"}
    owners = {task.owner for task in tasks if task.owner and task.mode != "observe"}
    return [Notice(kind, owner, data) for owner in sorted(owners)]
