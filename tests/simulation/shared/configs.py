"""Seeded tasks, and edits of them. A day lasts less than a minute here."""

from pathlib import Path

from watchd.config.load import Config, Settings
from watchd.runs.identity import Catalog
from watchd.tasks.task import Task

from ..configs import policies

WINDOW, EVERY, SETTLE, DAY, BRAKE_RUNS, BRAKE_WITHIN = 8, 3, 2, 32, 4, 12
MAX_DURATION, OUTAGE_RUNS = 10, 6
_SETTINGS = Settings.model_validate({"version": 1, "brake": {"runs": BRAKE_RUNS, "within": f"{BRAKE_WITHIN}s"}})


def _outcome(random):
    file, command = {"file": f"out{random.randrange(10**6)}"}, {"command": ["check"]}
    return random.choice([[file], [file], [file, command], [file, command], [{"judge": [file["file"]]}]])


def _command(*arguments):
    return {"command": list(arguments), "reversible": True}


def random_task(random, name):
    keys = {
        "match": {"workdir": f"/srv/{name}"},
        "mode": random.choice(["recover", "recover", "notify"]),
        "outcome": _outcome(random) if random.random() < 0.9 else [],
        "progress": {"file": "count"},
        "window": f"{WINDOW}s",
        "every": f"{EVERY}s",
        "startup": "0s",
        "expire": f"{random.choice([25, 60, 300])}s",
        "recovery": {
            "false_success": random.choice([{"nudge": "true"}, {"nudge": "true"}, _command("restart")]),
            "failed": random.choice([_command("retry"), _command("restart")]),
            "stuck": _command("kill", "{pid}"),
            "unreachable": _command("retry"),
            "max_duration": f"{MAX_DURATION}s",
        },
    }
    if random.random() < 0.3:
        keys["recovery"]["repeating"] = {"nudge": "true"}
    optional = {"heartbeat": "6s", "settle": f"{SETTLE}s"}
    return keys | {key: value for key, value in optional.items() if random.random() < 0.3}


def edited(random, keys):
    return keys | random.choice([{}, {}, {"outcome": _outcome(random)}, {"outcome": []}])


def config_of(tasks):
    built = {name: Task.model_validate(keys) for name, keys in tasks.items()}
    return Config(Path("/watchd.yaml"), _SETTINGS, Catalog(built, Task(), policies()), {}, {})
