"""Adds the results of finished turns, and works them out for the stored runs from their verdicts."""

import json
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_UNDER_WAY = ("starting", "working", "waiting")


def upgrade() -> None:
    results = op.create_table(
        "results",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, nullable=False, index=True),
        sa.Column("task", sa.Text),
        sa.Column("host", sa.Text),
        sa.Column("runtime", sa.Text, nullable=False),
        sa.Column("began_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double, nullable=False, index=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("cost_usd", sa.Double),
        sa.Column("actions", sa.Text, nullable=False),
        sa.Column("recovered", sa.Integer, nullable=False),
    )
    op.add_column("actions", sa.Column("good_nudge", sa.Boolean, nullable=False, server_default=sa.false()))
    db, last = op.get_bind(), ""
    page = sa.text("SELECT id, data FROM runs WHERE id > :last ORDER BY id LIMIT 500")
    while rows := db.execute(page, {"last": last}).all():
        runs, last = {name: json.loads(with_basis(data)) for name, data in rows}, rows[-1].id
        incidents, verdicts = _of_runs("incidents", "at", list(runs)), _of_runs("verdicts", "seq", list(runs))
        found: list[dict[str, Any]] = []
        for name, run in runs.items():
            acted = [each for _, each in incidents[name] if each["action"]]
            run["handling"] |= _deeds([each for each in acted if each["turn"] == run["turn"]["number"]])
            found += _results(run, verdicts[name], acted)
            for incident in acted:
                if incident["action"]["proposal"]["kind"] == "nudge" and incident["resolution"] == "resolved":
                    db.execute(
                        sa.text("UPDATE actions SET good_nudge = true WHERE incident = :id"), {"id": incident["id"]}
                    )
        changed = [{"id": name, "data": json.dumps(run, separators=(",", ":"))} for name, run in runs.items()]
        db.execute(sa.text("UPDATE runs SET data = :data WHERE id = :id"), changed)
        op.bulk_insert(results, found)


def with_basis(data: str) -> str:
    run = json.loads(data)
    turn, window, verdict, check = run["turn"], run["window"], run["verdict"], run["outcome"]["check"]
    arrived_at = run["liveness"]["arrived_at"]
    turn |= {"id": f"{run['id']} {turn['number']} {arrived_at:.3f}", "arrived_at": max(turn["at"], arrived_at)}
    turn["has_steps"] = turn["stepped_at"] > turn["at"]
    if stop := turn["stop"]:
        stop["arrived_at"] = turn["checkable_at"]
    if check:
        check["judged"] = check["rubric"] is not None
    if not verdict:
        return json.dumps(run)
    waits, state, outcome = run["waits"], verdict["state"], verdict["versions"]["outcome"].partition("+")[0]
    awaited = waits["open"] or state in _UNDER_WAY or window["outcome"] == "pending" or not window["settled"]
    if state in ("complete", "ended") or (stop and not awaited):
        how = stop and ("claim" if stop["how"] == "ok" else stop["how"])
        facts = turn["id"], turn["stops"], how, check and check["status"], bool(waits["open"]), waits["idle"]
        evidence = " ".join(map(str, (*facts, False)))
        run["basis"] = {"evidence": evidence, "outcome": None if outcome == "none" else outcome, "directory": None}
    return json.dumps(run)


def _of_runs(table: str, order: str, names: list[str]) -> dict[str, list[tuple[float, Any]]]:
    query = sa.text(f"SELECT run, at, data FROM {table} WHERE run IN :names ORDER BY {order}")
    found: dict[str, list[tuple[float, Any]]] = {name: [] for name in names}
    for run, at, data in op.get_bind().execute(query.bindparams(sa.bindparam("names", names, expanding=True))):
        found[run].append((at, json.loads(data)))
    return found


def _deeds(incidents: list[Any]) -> dict[str, Any]:
    kinds = [each["action"]["proposal"]["kind"] for each in incidents]
    return {"actions": kinds, "recovered": sum(each["resolution"] in ("resolved", "replaced") for each in incidents)}


def _turn_arrivals(run: str) -> list[float]:
    db, query = op.get_bind(), "SELECT data FROM {} WHERE run = :run ORDER BY seq"
    packs, loose = (db.scalars(sa.text(query.format(table)), {"run": run}).all() for table in ("packs", "events"))
    rows = map(json.loads, [*(line for pack in packs for line in zlib.decompress(pack).splitlines()), *loose])
    return [at for at, events in rows if any(it["kind"] == "turn" and not it.get("retry_of") for it in events)]


def _results(run: Any, verdicts: list[tuple[float, Any]], acted: list[Any]) -> Iterator[dict[str, Any]]:
    """A record holds only the latest turn. An earlier one ends with the last verdict before the next began."""
    who, turn, times = run["identity"], run["turn"], [at for at, _ in verdicts]
    common = {"run": run["id"], "task": who["task"], "host": who["host"], "runtime": who["runtime"]}
    starts = _turn_arrivals(run["id"]) if turn["number"] else []
    for began_at, following in zip([run["liveness"]["arrived_at"], *starts], starts, strict=False):
        last = bisect_right(times, following - 1e-6) - 1
        if last >= 0 and times[last] >= began_at and (trace := verdicts[last][1])["state"] != "starting":
            deeds = _deeds([each for each in acted if began_at <= each["opened_at"] < following])
            span = {"id": f"{run['id']} earlier {began_at}", "began_at": began_at, "ended_at": times[last]}
            yield common | span | _ending(trace, trace["window"]["turn_cost_usd"], deeds)
    if verdicts and (run.get("basis") or run["closed"]):
        stop, cost = turn["stop"], None if run["cost"]["totals"]["cost_usd"] is None else run["cost"]["turn_usd"]
        began_at = turn["at"] if who["local"] else turn["arrived_at"]
        ended_at = run["liveness"]["contact_at"] if not stop else stop["at" if who["local"] else "arrived_at"]
        span = {"id": turn["id"], "began_at": began_at, "ended_at": max(began_at, min(ended_at, times[-1]))}
        yield common | span | _ending(verdicts[-1][1], cost, run["handling"])


def _ending(trace: Any, cost: float | None, deeds: Any) -> dict[str, Any]:
    window, state, reason, summary = trace["window"], trace["state"], trace["reasons"][0], trace["summary"]
    if window["missed"] and state == "ended":
        state, reason = "unreachable", "never_started"
    elif state in _UNDER_WAY and (window["claimed"] or window["ended"]) and window["outcome"] != "undefined":
        state, reason, summary = "uncertain", "not_checked", "It was over before its outcome check had an answer."
    elif state in _UNDER_WAY:
        state, reason, summary = "ended", "unfinished", "It was over before it reported an end."
    done = {"actions": json.dumps(deeds["actions"]), "recovered": deeds["recovered"]}
    return {"state": state, "reason": reason, "summary": summary, "cost_usd": cost and round(cost, 6)} | done
