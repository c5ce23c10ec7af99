"""What `watchd run` asks about its own run, in order to know when it may exit, and with what."""

from typing import Literal

from watchd.engine.engine import Engine
from watchd.engine.run_ids import find_own
from watchd.events import WorkerId
from watchd.recovery import caps, gate
from watchd.recovery.response import Response
from watchd.runs import cap, waits
from watchd.views import summary_of
from watchd.wire import RunStatus

_PASSING = (*gate.STEPS, "ready", "needs_approval", "worker_away")  # decisions that are not worth a line
_NOT_SENT = "No nudge was sent, as the command had exited, or could not be reached."
_NO_FAULT = ("waiting", "uncertain")


def status_of(engine: Engine, given_id: str, worker: WorkerId | None = None) -> RunStatus | None:
    _, run = find_own(engine, engine.world.hasher.name(given_id), worker)
    if run is None:
        return None
    engine.mark(run, changed=False)
    engine.flush()
    response, incidents = engine.response(run), engine.store.incidents
    own = [it.id for it in incidents.latest(run=run.id, limit=10) if it.opened_at >= run.liveness.arrived_at]
    trails = incidents.trails(run.id) if own else {}
    lines = [line for name in reversed(own) for line in trails.get(name, []) if _is_told(line)]
    steps = [_NOT_SENT if line["code"] in ("no_route", "not_collected") else line["text"] for line in lines]
    return RunStatus(
        state=response.verdict.state,
        summary=summary_of(run),
        stopped=run.stopped or run.liveness.left is not None,
        waits_for_person=engine.now < waits.for_a_person_until(run, response.task, response.downtime),
        doing=_doing(response),
        steps=list(dict.fromkeys(steps)),
        pids=list(run.liveness.processes),
        age_s=engine.now - min(run.turn.at, run.identity.started_at),
        cap=_cap(response),
        capped=run.is_capped,
        cap_note=caps.note(response),
        unpriced_model=run.cost.unpriced_model,
        has_cost=run.cost.totals.cost_usd is not None,
    )


def _cap(response: Response) -> Literal["none", "counting", "stop"]:
    run = response.run
    if caps.must_be_stopped_by_its_wrapper(run):
        return "stop"
    return "counting" if cap.applies(run, response.task) else "none"


def _is_told(line: dict[str, str]) -> bool:
    if line["stage"] == "decision":
        return line["code"] not in _PASSING
    return line["stage"] in ("verdict", "approval", "action", "undo", "escalation") and line["code"] not in _NO_FAULT


def _doing(response: Response) -> Literal["checking", "acting", "awaiting_approval"] | None:
    run, incident = response.run, response.run.incident
    if incident and incident.executing:
        return "acting"
    if run.closed or run.is_waiting:
        return None
    if incident and incident.phase == "approval" and incident.approval and incident.approval.status == "pending":
        return "awaiting_approval"
    if incident and incident.phase in ("ready", "rechecking"):
        return "acting"
    deciding = incident and response.trouble == incident.cause and incident.phase != "escalated"
    return "checking" if response.verifying or (incident and deciding and incident.decision in _PASSING) else None
