"""The way back from a run's parts to the flat record of format 0001, which shows that the migration loses nothing."""

OLD_NAMES = {
    "stop_arrived": "checkable_at",
    "waits": "open",
    "call_cost_usd": "calls_usd",
    "series_cost_usd": "series_usd",
    "cost_usd": "turn_usd",
    "idle_cost_usd": "idle_usd",
    "curve": "chart",
}
PARTS = ("identity", "turn", "liveness", "timers", "waits", "progress", "cost", "outcome", "handling")


def flattened(run):
    flat = run | {name: value for part in PARTS for name, value in run[part].items()} | {"id": run["id"]}
    flat |= {old: flat[new] for old, new in OLD_NAMES.items()}
    stop = flat["stop"] or {}
    flat |= {
        "stopped_at": stop.get("at"),
        "claimed": stop.get("how") in ("claim", "ok"),
        "ended": None if stop.get("how") == "claim" else stop.get("how"),
        "end_reason": stop.get("reason"),
        "maybe_paused": stop.get("maybe_paused", False),
        "stop_lag_s": stop.get("lag_s", 0),
        "stop_outcome": stop.get("outcome"),
        "missed": {"unseen": flat["unseen"], "followed": bool(stop)} if flat["missed"] else None,
        "gained_while_down": flat["gained_after"] is not None,
        "reading": flat["reading"] and flat["reading"] | {"quiet_s": flat["read_quiet_s"]},
    }
    if incident := flat["incident"]:
        wait = f"waiting {incident['wait_noticed']}"
        incident["notified"] = [wait if each == "waiting" else each for each in incident["notified"]]
        if incident["action"]:
            incident["action"]["waited_s"] = flat["waited_s"] - incident["action"]["waited_s"]
    return flat | {"turn": flat}
