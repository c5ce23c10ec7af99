"""The words of a notice, for someone who has just been woken: what happened, what watchd did, and what to do now."""

import re
import shlex
from typing import NamedTuple

from watchd.recovery import wording
from watchd.recovery.response import Response
from watchd.runs.incident import Action, Incident, Proposal
from watchd.runs.names import who
from watchd.runs.record import RunRecord
from watchd.units import clock_time, dollars, span
from watchd.views import approval_view, summary_of, where_it_runs


class Text(NamedTuple):
    headline: str  # it follows the run's name
    happened: str
    did: str
    advice: str

    @property
    def summary(self) -> str:
        return self.happened if self.did in ("", _NO_ACTION) else f"{self.happened} {self.did}"


class Plan(NamedTuple):
    """The action that the task has for the incident, before it has started."""

    proposal: Proposal | None  # None if it cannot be rendered
    why_approval: str | None


_ADVICE = {
    "stuck": "Look at what it is doing, then redirect or stop it.",
    "repeating": "Look at what it is doing, then redirect or stop it.",
    "unreachable": "Check its host and its process, and start it again if it has died.",
    "false_success": "Do not rely on its result. Have the work finished, or finish it by hand.",
    "failed": "Read the agent's log for the cause, then run it again.",
    "uncertain": "Look at the run, as watchd cannot tell how it is doing.",
}
_NO_ACTION = "watchd has taken no action."
_AFTER_A_COMMAND = "See what watchd's action has left behind, and find the cause before you run it again."
_AFTER_A_CAP = "Look at what it was doing. To go on, resume it by hand, or raise the cap."
_AFTER_THE_DAYS_CAP = "The task's runs are stopped until that spending is 24 hours old, or you raise the cap."
_TO_RELEASE = {
    "paused": "`watchd unpause` lets the action go ahead.",
    "braked": "Look for a cause that the failing runs share.",
}
_ACTIONS = {  # to do, and done
    "nudge": ("nudge it with a message", "nudged it with a message"),
    "interrupt": ("interrupt it with a message", "interrupted it with a message"),
    "resume": ("resume its session with a message", "resumed its session with a message"),
    "command": ("run {}", "ran {}"),
    "http": ("send the request {}", "sent the request {}"),
}
_WAS = {
    "false_success": "had claimed success without being done",
    "failed": "had failed",
    "uncertain": "could not be judged",
    "repeating": "was repeating itself",
}
_TRIED_BEFORE = ("attempts_spent", "reopened")  # an earlier incident may have had this very action
_CHECK = re.compile(r"`([^`]+)`(?= exits \d)")
_READABLE = 80  # characters of a command
_READABLE_TO_APPROVE = 400


def trouble(response: Response, incident: Incident, plan: Plan | None, *, needs_person: bool) -> Text:
    """How the incident stands now. The headline is an escalation's."""
    run, state, headline = response.run, response.trouble, "needs you"
    happened = _shorten_checks(wording.still_missing(run) if incident.escalated else wording.trouble(run, state))
    if (approval := incident.approval) and approval.status == "pending":
        why = f" It asks first because {wording.WHY_APPROVAL[approval.why]}." if approval.why else ""
        action = _action(approval.proposal, longest=_READABLE_TO_APPROVE)
        did = f"watchd wants to {action}, {where_it_runs(approval_view(approval))}.{why}"
        return Text(headline, happened, did, f"Approve or deny that by {clock_time(approval.expires_at)}.")
    advice = _advice(response, incident) if needs_person else _no_need(response, plan)
    return Text(headline, happened, _did(response, incident, plan), with_details(run, advice))


def reminder(response: Response, incident: Incident, text: Text) -> Text:
    unanswered = f"Nobody has acknowledged this in {span(response.now - incident.opened_at)}."
    advice = f"{text.advice}\n{unanswered} To stop the reminders: watchd ack {shlex.quote(response.run.id)}"
    return text._replace(headline="still needs you", advice=advice)


def resolution(response: Response, incident: Incident) -> Text:
    """It stands alone, as the notice of the trouble is not sent if this one has overtaken it."""
    run, cause, state = response.run, incident.cause, response.verdict.state
    lasted = span(response.now - incident.opened_at)
    if cause == "waiting":
        headline, happened = "is no longer waiting", f"Its wait for a person is over, after {lasted}."
    else:
        headline = "is done after all" if state == "complete" else "is up again" if run.service else "is back on track"
        happened = f"It {_WAS.get(cause, f'was {cause}')}, and that is over after {lasted}."
    if incident.resolution == "replaced":
        happened += f" {wording.RESOLUTIONS['replaced']}"
    elif state != "starting":
        happened += f" {summary_of(run)}"
    return Text(headline, happened, _acted(run, incident.action) if incident.action else "", "There is nothing to do.")


def alert(response: Response, name: str, summary: str) -> Text:
    advice = "" if response.run.stopped else "Look at it before it spends more, and stop it if this is not expected."
    did = "watchd has taken no action, as an alert only reports."
    return Text(wording.HEADLINES.get(name, f"raised {name}"), summary, did, with_details(response.run, advice))


def stopped_at_cap(run: RunRecord) -> Text:
    advice = _AFTER_THE_DAYS_CAP if run.cap.reached and run.cap.reached.limit == "day_usd" else _AFTER_A_CAP
    did = "watchd will not retry it."
    return Text("was stopped at its cap", wording.trouble(run, "failed"), did, with_details(run, advice))


def with_details(run: RunRecord, advice: str) -> str:
    return f"{advice} Details: watchd explain {shlex.quote(run.id)}".strip()


def _did(response: Response, incident: Incident, plan: Plan | None) -> str:
    code, action = incident.decision or "", incident.action
    escalation = wording.ESCALATIONS[incident.escalated] if incident.escalated else ""
    if action:
        return f"{_acted(response.run, action)} {escalation or 'watchd is checking whether that has helped.'}"
    if escalation or plan is None or not code:
        return f"{_NO_ACTION} {escalation}".strip()
    what = _action(plan.proposal) if plan.proposal and code not in _TRIED_BEFORE else ""
    if code in wording.REFUSALS:
        detail = wording.why_no_resume(response.run) if code == "cannot_resume" else ""
        return f"watchd did not {what or 'act'}, because {wording.REFUSALS[code]}.{detail}"
    if plan.why_approval and not incident.approval:
        return f"watchd is about to ask for approval to {what}, because {wording.WHY_APPROVAL[plan.why_approval]}."
    return f"watchd is about to {what}."


def _acted(run: RunRecord, action: Action) -> str:
    execution, cost = action.execution, action.spent(run.cost.totals.cost_usd)
    began = execution.result != "not_started"
    about = "an estimated " if run.cost.totals.cost_estimated else ""
    sentences = [
        f"watchd {'' if began else 'tried to '}{_action(action.proposal, done=began)}.",
        "" if execution.result in ("sent", "seen") else wording.result("That", execution),
        f"Since then the run has cost {about}{dollars(cost)}." if cost else "",
        wording.result("The undo", action.undo) if action.undo else "",
    ]
    return " ".join(filter(None, sentences))


def _action(proposal: Proposal, *, done: bool = False, longest: int = _READABLE) -> str:
    return _ACTIONS[proposal.kind][done].format(_in_brief(proposal.shown_apart[0], longest))


def _in_brief(command: str, longest: int) -> str:
    """A script, or quotes within quotes, cannot be read in a chat message. The run's page has all of it."""
    readable = len(command) <= longest and "\n" not in command and "'\"'\"'" not in command
    return f"`{command}`" if readable else f"`{command.split()[0]} …`"


def _shorten_checks(summary: str) -> str:
    return _CHECK.sub(lambda found: _in_brief(found[1], _READABLE), summary)


def _no_need(response: Response, plan: Plan | None) -> str:
    task, will_ask = response.task, plan and plan.why_approval
    whom = "you" if will_ask or task.escalate_to in (None, task.owner) else task.escalate_to
    caution = "Do not rely on its result yet. " if response.trouble == "false_success" else ""
    return f"{caution}There is nothing to do for now: watchd will tell {whom} if a person is needed."


def _advice(response: Response, incident: Incident) -> str:
    wait, action = response.window.dependency, incident.action
    if wait and wait.kind in ("approval", "input"):
        names = who(response.run, response.world.hasher)
        place = "".join(f" {word} {names[key]}" for word, key in (("on", "host"), ("in", "folder")) if names[key])
        return f"Answer it{place}, and it will go on." if wait.declared else f"Answer the prompt in its session{place}."
    if wait and wait.kind == "external":
        return "It will go on when that comes. Check that it is on its way."
    if response.run.service and response.trouble == "unreachable":
        return f"Restart it. If it is meant to stay off, run `watchd close {shlex.quote(response.run.id)}`."
    if response.run.is_instance and response.trouble == "failed":
        return "Read its log for the cause. The service is not down, but that turn's work was not done."
    if action and action.proposal.kind in ("command", "http") and action.execution.result != "not_started":
        return _AFTER_A_COMMAND
    return f"{_ADVICE.get(response.trouble, '')} {_TO_RELEASE.get(incident.decision or '', '')}".strip()
