"""Turns each run's record, which was flat, into parts. Cursors have a new form too, but the old ones are still read."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    db, last = op.get_bind(), ""
    page = sa.text("SELECT id, data FROM runs WHERE id > :last ORDER BY id LIMIT 1000")
    while rows := db.execute(page, {"last": last}).all():
        changed = [{"id": name, "data": in_parts(data)} for name, data in rows]
        db.execute(sa.text("UPDATE runs SET data = :data WHERE id = :id"), changed)
        last = rows[-1].id


# Each part's fields, as `new=old` where the name has changed. They come from the run or from its turn.
_PARTS = {
    "identity": "runtime adapter started_at local followed node named_task task retry_of fired_turn workdir host "
    "interactive labels evidence route stages",
    "turn": "at number reported stepped_at stops retried checkable_at=stop_arrived",
    "liveness": "arrived_at contact_at processes exited runtime_down reach node_gone",
    "timers": "clock age_s quiet_s slices unread_s down_since tools closed_calls",
    "waits": "open=waits resumed_at idle",
    "progress": "reports_steps reports_progress gains best last_gain gained_at reading contents loop looping_since",
    "cost": "totals calls_usd=call_cost_usd series_usd=series_cost_usd turn_usd=cost_usd idle_usd=idle_cost_usd "
    "usage_at copied chart=curve",
    "outcome": "check pins",
    "handling": "incident incidents attempts alerted",
    "stop": "at=stopped_at reason=end_reason maybe_paused lag_s=stop_lag_s outcome=stop_outcome",
}


def in_parts(data: str) -> str:
    run = json.loads(data)
    old = run | run["turn"]
    new: dict[str, Any] = {name: old[name] for name in ("id", "closed", "dismissed", "window", "verdict", "verdict_at")}
    for part, names in _PARTS.items():
        new[part] = {name.partition("=")[0]: old[name.rpartition("=")[2]] for name in names.split()}
    guessed = old["end_reason"] == "it exited before it finished"
    stop = new.pop("stop") | {"how": old["ended"] or "claim", "guessed": guessed}
    new["turn"]["stop"] = None if old["stopped_at"] is None else stop
    new["identity"] |= {"missed": bool(old["missed"]), "unseen": bool(old["missed"] and old["missed"]["unseen"])}
    new["liveness"]["source_error"] = old["window"] and old["window"]["source_error"]
    new["progress"]["gained_after"] = old["down_since"] if old["gained_while_down"] else None
    new["progress"]["read_quiet_s"] = old["reading"]["quiet_s"] if old["reading"] else 0
    if incident := old["incident"]:
        waits = [float(each.split()[1]) for each in incident["notified"] if each.startswith("waiting ")]
        incident["wait_noticed"] = max(waits, default=None)
        incident["notified"] = [each.split()[0] for each in incident["notified"]]
        if action := incident["action"]:  # it held the time waited since its start, and now holds the run's total then
            new["timers"]["waited_s"], action["waited_s"] = action["waited_s"], 0
    return json.dumps(new, separators=(",", ":"))
