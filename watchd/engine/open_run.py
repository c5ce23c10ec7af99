"""An open run's row in the table that pages, the brake and other runs ask."""

import json
from collections.abc import Callable

from watchd.events import NEEDS_PERSON
from watchd.recovery.attention import needs_person, why_held
from watchd.recovery.response import Response
from watchd.runs.record import RunRecord
from watchd.runs.service import died_with_its_service, has_crashed
from watchd.store import open_runs as flag
from watchd.store.open_runs import OpenRun
from watchd.tasks.recovery import FAILING
from watchd.views import BY_ATTENTION

NEEDS = ("alert", "approval", "trouble", "answer")  # in the order in which they are shown


def open_run(
    run: RunRecord, node: str | None, words: str, turns: str, response: Callable[[RunRecord], Response]
) -> OpenRun:
    assert run.verdict
    state, who, flags = run.verdict.state, run.identity, _flags(run)
    living = [(pid, it.born) for pid, it in run.liveness.processes.items() if it.state != "gone"]
    if living and (not run.stopped or who.interactive or run.waits.open):
        flags |= flag.USES_ITS_PROCESSES
    need = _need(response(run)) if flags & (flag.INCIDENT | flag.ALERT) else None
    where = node, who.node, who.worker_key, json.dumps((run.given_id, living)) if living else None
    lag = _lag(run) if state in FAILING else None
    return OpenRun(run.id, who.task, state, run.verdict_at, flags, lag, *where, need and json.dumps(need), words, turns)


def is_past_its_cap(run: RunRecord) -> bool:
    return run.cap.reached is not None and not run.stopped


def _flags(run: RunRecord) -> int:
    verdict, incident, flags = run.verdict, run.incident, 0
    assert verdict
    if verdict.state == "waiting" and run.window and (wait := run.window.dependency) and wait.kind in NEEDS_PERSON:
        flags |= flag.FOR_A_PERSON
    if verdict.state == "working" and "service_up" in verdict.reasons:
        flags |= flag.UP
    if verdict.alerts or is_past_its_cap(run):
        flags |= flag.ALERT
    if incident:
        flags |= flag.INCIDENT | (flag.EXECUTING if incident.executing else 0)
        approved = incident.approval and incident.approval.status == "approved"
        flags |= flag.APPROVED if approved and (incident.action is None or incident.executing) else 0
    if run.stopped and not run.basis:
        flags |= flag.UNSETTLED
    if run.ended == "error" and "verifying" in verdict.reasons:
        flags |= flag.ABOUT_TO_FAIL
    if any(each.state == "stopped" for each in run.liveness.processes.values()):
        flags |= flag.SUSPENDED
    if run.identity.missed and not run.stopped:
        flags |= flag.MISSED
    if run.identity.worker:
        acting = incident and (incident.executing or incident.phase == "rechecking")  # that may change its result
        flags |= flag.UNFINISHED if acting or not (run.basis or run.waits.idle) else 0
        flags |= flag.DECIDING if incident and incident.phase in ("approval", "ready") else 0
    return flags


def _lag(run: RunRecord) -> float | None:
    """watchd's own doing shows no outage, and the death of a service counts once."""
    if run.is_capped or died_with_its_service(run) or has_crashed(run):
        return None
    return run.turn.stop.lag_s if run.turn.stop else 0


def _need(response: Response) -> tuple[bool, int, tuple[float, ...]] | None:
    """Whether someone has acknowledged it, its place in `NEEDS`, and its order among those of that kind."""
    run, verdict, incident, order = response.run, response.verdict, response.run.incident, tuple[float, ...]()
    approval = incident.approval if incident else None
    if approval and (approval.status == "pending" or why_held(response, approval)):
        return False, NEEDS.index("approval"), (approval.requested_at,)
    # A run that repeats itself becomes stuck if it goes on, and one that has finished spends no more.
    if is_past_its_cap(run) or (not run.basis and any(alert != "repeating" for alert in verdict.alerts)):
        kind, order = "alert", (-(run.cost.totals.cost_usd or 0),)
    elif incident and needs_person(response):
        kind = "answer" if verdict.state == "waiting" else "trouble"
        order = (not incident.escalated, BY_ATTENTION.index(verdict.state), -run.verdict_at)
    else:
        return None
    return bool(incident and incident.acknowledged_by), NEEDS.index(kind), order
