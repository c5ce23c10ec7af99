"""Seeded configs of the daemon and of each worker, and edits of them."""

from dataclasses import replace

from watchd.config.load import Settings

from .. import configs

WINDOW = APPROVAL_TTL = MAX_DURATION = 10
CAUSES = ("stuck", "false_success", "failed", "unreachable")
_SETTINGS = {"version": 1, "owners": {"ops": [{"webhook": "http://127.0.0.1:9/"}]}, "brake": {"runs": 99}}


def config_of(tasks, lease_s):
    return replace(configs.config_of(tasks), settings=Settings.model_validate(_SETTINGS | {"lease": f"{lease_s}s"}))


def daemon_task(random):
    """It may insist on approval for what a worker calls reversible."""
    limits = {"max_per_day": 50, "max_duration": MAX_DURATION, "approval_ttl": APPROVAL_TTL}
    strict = {cause: {"command": ["unused"]} for cause in CAUSES if random.random() < 0.15}
    return {"owner": "ops", "mode": random.choice(["recover"] * 9 + ["notify"]), "recovery": limits | strict}


def _action(random, cause):
    """Each names its agent and is unlike any other, so that what ran can be told from what was approved."""
    name = f"v{random.randrange(10**6)}"
    command = {"command": [name, "{label.agent}", *["{pid}"] * (cause == "stuck")]}
    choices = [
        command,
        command | {"reversible": True},
        command | {"reversible": random.random() < 0.7, "undo": [f"undo-{name}", "{label.agent}"]},
        command | {"reversible": True, "undo": [f"undo-{name}", "{label.agent}"]},
        {"http": f"http://127.0.0.1:9/{name}/{{label.agent}}"},
    ]
    messages = [{"nudge": f"{name} {{label.agent}}"}] * 3 + [{"interrupt": f"{name} {{label.agent}}"}]
    return random.choice(choices + messages * (cause in ("stuck", "false_success")))


def worker_task(random):
    keys = {
        "match": {"workdir": "/work"},
        "outcome": [{"file": "out"}],
        "env": {"TARGET": "first"},
        "window": WINDOW,
        "every": 4,
        "startup": 0,
        "recovery": {cause: _action(random, cause) for cause in CAUSES},
    }
    optional = [("heartbeat", WINDOW, 0.6), ("progress", {"git": "commits"}, 0.3), ("settle", 2, 0.3)]
    return keys | {key: value for key, value, chance in optional if random.random() < chance}


def edited(random, keys):
    """Of a worker's task. Only the first kind of edit shows in the text of an action."""
    actions = keys["recovery"]
    turned = {cause: it | {"reversible": not it.get("reversible")} for cause, it in actions.items() if "command" in it}
    edits = [
        {"recovery": {cause: _action(random, cause) for cause in CAUSES}},
        {"recovery": actions | turned},
        {"env": {"TARGET": f"t{random.randrange(10**6)}"}},
    ]
    return keys | random.choice(edits)
