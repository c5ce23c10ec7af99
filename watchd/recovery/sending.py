"""Makes a notice about a run, with all that names the run, and keeps count of who has been told."""

from dataclasses import asdict
from typing import Any

from watchd.recovery import wording
from watchd.recovery.notice_text import Text
from watchd.recovery.response import Audience, Notice, Response
from watchd.runs.incident import Incident
from watchd.runs.names import name_and_id, who
from watchd.units import clock_time, timestamp
from watchd.views import cost_in_words


def send(
    response: Response,
    incident: Incident | None,
    kind: str,
    owner: str | None,
    text: Text,
    audience: Audience = "all",
    **more: Any,
) -> None:
    run, verdict = response.run, response.verdict
    sent = owner is not None and response.task.mode != "observe"
    if incident:
        outcome = "sent" if sent else "no_owner" if owner is None else "observe_mode"
        to_some = owner and audience != "all" and response.world.leaves_out_notices(owner)
        to = f"{owner}'s channels with `when: {audience}`" if to_some else owner
        response.record(incident, "notice", outcome, wording.NOTICES[outcome].format(kind=kind, owner=to))
    if not sent or owner is None:
        return
    if incident:
        incident.notices += 1
        incident.told = list(dict.fromkeys([*incident.told, owner]))
        if audience == "always":
            incident.left_out = list(dict.fromkeys([*incident.left_out, owner]))
        else:
            note_needed(response, incident, owner)
    since = incident.opened_at if incident else response.now
    cost, names = run.cost.totals.cost_usd, who(run, response.world.hasher)
    spent = "" if run.service else f" Cost so far: {cost_in_words(asdict(run.cost.totals))}."
    facts = f"Run: {name_and_id(names['name'], run.id)}, since {clock_time(since)}.{spent}"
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
        "title": f"{names['name']} {text.headline}",
        "summary": text.summary if incident else text.happened,
        "text": "\n".join(filter(None, (text.happened, facts, text.did, text.advice))),
    }
    number = incident.notices if incident else 0
    response.notices.append(Notice(kind, owner, data | more, number=number, audience=audience))


def note_needed(response: Response, incident: Incident, owner: str) -> None:
    incident.needed, incident.needed_at = list(dict.fromkeys([*incident.needed, owner])), response.now
    incident.left_out, response.changed = [each for each in incident.left_out if each != owner], True
