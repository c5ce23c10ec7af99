"""Seeded configs, and edits of them."""

from functools import cache
from pathlib import Path

from watchd.config.load import Config, Settings
from watchd.config.policies import load_policy
from watchd.rules.policy import Policy, Rule
from watchd.runs.identity import Catalog
from watchd.tasks.task import Task

WINDOW, APPROVAL_TTL, MAX_DURATION, BRAKE = 10, 8, 12, {"runs": 4, "share": 0.5}
CHANNELS = [("ops", 0), ("ops", 1), ("lead", 0)]
_HOOK = {"webhook": "http://127.0.0.1:9/"}
_SETTINGS = Settings.model_validate({"version": 1, "owners": {"ops": [_HOOK] * 2, "lead": [_HOOK]}, "brake": BRAKE})


@cache
def policies():
    """`reckless` asks for what no policy may have: an action on a waiting run, and `complete` on the agent's word."""
    default = load_policy("default")
    rash = [
        Rule(when="dependency != null", state="stuck", reason="impatient"),
        Rule(when="claimed && outcome == 'fail'", state="complete", reason="credulous"),
    ]
    return {"default": default, "reckless": Policy(name="reckless", version="1", rules=rash + default.rules)}


def _action(random, state):
    """Each names its run and is unlike any other, so that what ran can be told from what was approved."""
    name = f"v{random.randrange(10**6)}"
    command = {"command": [name, "{run}"]}
    choices = [
        command,
        command | {"reversible": True},
        command | {"reversible": random.random() < 0.7, "undo": ["undo", "{run}"]},
        {"http": f"http://127.0.0.1:9/{name}/{{run}}"},
    ]
    messages = [{"nudge": f"{name} {{run}}"}] * 3 + [{"interrupt": f"{name} {{run}}"}]
    return random.choice(choices + messages * (state in ("stuck", "false_success")))


def random_task(random):
    """As its keys would stand in YAML."""
    keys = {
        "owner": "ops",
        "mode": random.choice(["recover"] * 8 + ["notify", "observe"]),
        "policy": random.choice(["default"] * 5 + ["reckless"]),
        "match": {"workdir": "/work"},
        "outcome": [{"file": "out"}],
        "window": WINDOW,
        "every": 4,
        "startup": 0,
        "wait_due": 25,
        "recovery": {state: _action(random, state) for state in ("stuck", "false_success", "failed", "unreachable")}
        | {"max_attempts": random.choice([1, 1, 2]), "max_per_day": random.choice([1, 50, 50])}
        | {"max_duration": MAX_DURATION, "approval_ttl": APPROVAL_TTL},
    }
    optional = {"escalate_to": "lead", "heartbeat": 8, "progress": {"git": "commits"}, "settle": 2}
    return keys | {key: value for key, value in optional.items() if random.random() < 0.4}


def edited(random, keys):
    if random.random() < 0.25:
        return keys | {"mode": "notify" if keys["mode"] == "recover" else "recover"}
    states = [state for state in ("stuck", "false_success", "failed", "unreachable") if random.random() < 0.7]
    return keys | {"recovery": keys["recovery"] | {state: _action(random, state) for state in states}}


def _with_units(keys):
    timed = ("window", "every", "startup", "wait_due", "heartbeat", "settle", "max_duration", "approval_ttl")
    return {
        key: _with_units(value) if key == "recovery" else f"{value}s" if key in timed else value
        for key, value in keys.items()
    }


def config_of(tasks):
    built = {name: Task.model_validate(_with_units(keys)) for name, keys in tasks.items()}
    return Config(Path("/watchd.yaml"), _SETTINGS, Catalog(built, Task(), policies()), {}, {})
