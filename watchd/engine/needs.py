"""All that needs a person, for the first page. Nothing here changes anything."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from watchd.engine import absences, actions, queries
from watchd.engine.engine import Engine
from watchd.engine.open_runs import is_past_its_cap
from watchd.recovery.attention import needs_person
from watchd.runs.record import RunRecord

KINDS = ("alert", "approval", "trouble", "answer")  # in the order in which they are shown


class _Need(NamedTuple):
    acknowledged: bool
    rank: int
    order: tuple[float, ...]
    run: str


def of_runs(engine: Engine, *, kind: str, page: int) -> dict[str, Any]:
    """One page of them, and the counts of all."""
    needs, silenced = [], 0
    for name in engine.open.in_incident | engine.open.with_alert:
        if need := _need_of(engine, run := engine.open.runs[name]):
            if KINDS[need.rank] != "approval" and engine.world.is_silenced(run, engine.now):
                silenced += 1
            else:
                needs.append(need)
    chosen = [need for need in needs if KINDS[need.rank] == kind] if kind in KINDS else needs
    paging = queries.paging(len(chosen), page)
    first = sorted(_in_turns(chosen)[paging.skip : paging.skip + queries.PAGE])
    counts = Counter(KINDS[need.rank] for need in needs)
    return {
        "cards": [_card(engine, engine.open.runs[need.run], KINDS[need.rank]) for need in first],
        "counts": {name: counts[name] for name in KINDS if counts[name]},
        "acknowledged": sum(need.acknowledged for need in needs),
        "silenced": silenced,
        "paging": paging,
    }


def _in_turns(needs: list[_Need]) -> list[_Need]:
    """One of each kind at a time, so that many of one kind push no other off the first page."""
    kinds = groupby(sorted(needs), key=lambda need: (need.acknowledged, need.rank))
    turns = ((need.acknowledged, turn, need) for _, of_kind in kinds for turn, need in enumerate(of_kind))
    return [need for _, _, need in sorted(turns)]


def _need_of(engine: Engine, run: RunRecord) -> _Need | None:
    assert run.verdict
    incident, order = run.incident, tuple[float, ...]()
    approval = incident.approval if incident else None
    if approval and (approval.status == "pending" or actions.why_held(engine, approval, run)):
        return _Need(False, KINDS.index("approval"), (approval.requested_at,), run.id)
    # A run that repeats itself becomes stuck if it goes on, and one that has finished spends no more.
    if is_past_its_cap(run) or (not run.basis and any(alert != "repeating" for alert in run.verdict.alerts)):
        kind, order = "alert", (-(run.cost.totals.cost_usd or 0),)
    elif incident and needs_person(engine.response(run)):
        kind = "answer" if run.verdict.state == "waiting" else "trouble"
        order = (not incident.escalated, *engine.open.places[run.id][:2])
    else:
        return None
    return _Need(bool(incident and incident.acknowledged_by), KINDS.index(kind), order, run.id)


def _card(engine: Engine, run: RunRecord, kind: str) -> dict[str, Any]:
    approval = run.incident.approval if run.incident and kind == "approval" else None
    shown = approval and actions.view_of(engine, approval, run)
    return {"kind": kind, "run": queries.row_of(engine, run), "approval": shown}


def of_watchd(engine: Engine, status: dict[str, Any]) -> dict[str, str]:
    """What keeps watchd from seeing, acting or telling: each in a sentence, under a name that stays the same."""
    return dict(_faults(engine, status))


def _faults(engine: Engine, status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if status["braked"]:
        yield (
            "brake",
            "The brake is on: so many runs fail together that watchd holds its actions. Look for a shared cause.",
        )
    for source, why in status["source_errors"].items():
        yield f"source {source}", f"The source {source} cannot be read: {why}"
    for each in status["undelivered"]:
        channel = f"{each['owner']} do not arrive on channel {each['channel'] + 1}"
        counts = f"{each['retrying']:,} being retried, {each['given_up']:,} given up"
        yield channel, f"Notices for {channel} ({counts}): {each['error']}"
    for name, node in status.get("nodes", {}).items():
        if node["state"] == "gone":
            yield f"node {name}", f"The node {name} is gone."
    for key, worker in engine.workers.records.items():
        who = f"worker {worker.id.name} on {worker.id.host}"
        if not worker.gone:
            for source, errors in worker.source_errors.items():
                if why := next(iter(errors.values()), None):
                    yield f"{who} {source}", f"The {who} cannot read its source {source}: {why}"
        elif unwatched := sum(map(absences.is_unfinished, engine.workers.runs_of(key))):
            yield who, f"The {who} is gone. Unfinished runs that nobody watches: {unwatched:,}."
