"""Seeded tasks, and policies with rules over any field of a window."""

from pathlib import Path

from watchd.config.load import Config, Settings
from watchd.rules.policy import AlertRule, Policy, Rule
from watchd.runs.identity import Catalog
from watchd.tasks.task import Task

from ..configs import policies

_HOOKS = [{"webhook": "http://127.0.0.1:9/"}]
_OWNERS = {"ops": _HOOKS, "lead": _HOOKS}
_SETTINGS = Settings.model_validate({"version": 1, "owners": _OWNERS, "brake": {"runs": 3, "share": 0.5}})
_TERMS = """\
age_s > 17 ; age_s < window_s ; 2.0 * double(age_s) >= double(window_s) ; since_progress_s > 4 ; contact_age_s > 7
since_progress_s >= window_s ; contact_age_s > 40 ; tool_calls > 4 ; model_calls > 2 ; tokens != null && tokens > 400
progress_delta != null && progress_delta > 0 ; progress_delta != null && progress_delta > 3 ; progress_delta == null
progress_delta != null && progress_delta > 0.5 ; cost_usd != null && cost_usd > 0.6 ; turn_cost_usd != null
cost_per_progress != null && cost_per_progress > 0.3 ; idle_cost_usd != null && idle_cost_usd > 0.4 ; tokens == null
idle_cost_usd != null && idle_cost_usd <= max_idle_cost_usd ; turn_cost_usd != null && turn_cost_usd > 1.1
step != null ; size(cycle) > 1 ; repeating ; in_startup ; !in_startup ; progress_guessed ; !progress_guessed
progress_shared ; progress_error != null ; reachability == 'up' ; reachability != 'up' ; down_reason != null
finished ; !finished ; idle ; claimed ; retried ; outcome == 'fail' ; outcome == 'pending' ; dependency != null
!task_matched
"""
_LATER = ("finished && reachability != 'up'", "finished && !in_startup", "finished && contact_age_s > 25")
# These say when a run's clocks stand still. An edit of one applies from the run's last look, whenever that was.
_CLOCKS = ("window", "heartbeat", "reachable", "always_on")
_STATES = ("working", "working", "starting", "stuck", "uncertain", "ended", "waiting")


def _condition(random):
    if random.random() < 0.2:
        return random.choice(_LATER)
    terms = [term.strip() for line in _TERMS.splitlines() for term in line.split(";")]
    return random.choice([" && ", " && ", " || "]).join(
        f"({term})" for term in random.sample(terms, random.choice([1, 1, 2]))
    )


def _policy(random):
    """The default, with more rules and alerts, or without its own alerts."""
    default = policies()["default"]
    rules, alerts = list(default.rules), list(default.alerts) * (random.random() < 0.7)
    for number in range(random.choice([1, 1, 2])):
        if random.random() < 0.45:
            alerts.append(AlertRule(when=_condition(random), alert=f"own_{number}", summary="Heard {contact_age} ago."))
        else:
            rule = Rule(when=_condition(random), state=random.choice(_STATES), reason=f"own_{number}")
            rules.insert(random.choice([0, 16, 29, 30, 31, 32]), rule)
    return Policy(name="own", version="1", rules=rules, alerts=alerts, loop=default.loop)


def _task(random, name):
    def seconds(*choices):
        return f"{random.choice(choices)}s"

    def action(*messages):
        command = {"command": ["fix", "{run}"]}
        return random.choice([None, command, command | {"reversible": True, "undo": ["undo"]}, *messages])

    nudge = {"nudge": "Go on."}
    recovery = {"stuck": action(nudge), "false_success": action(nudge), "failed": action(), "unreachable": action()}
    recovery |= {"repeating": random.choice([None, nudge]), "max_duration": "15s", "approval_ttl": "20s"}
    keys = {
        "owner": "ops",
        "match": {"workdir": f"/work/{name}"},
        "mode": random.choice(["recover", "recover", "notify"]),
        "policy": random.choice(["default", "default", "own", "own", "own"]),
        "recovery": recovery | {"max_per_day": random.choice([1, 50]), "max_attempts": random.choice([0, 1, 1, 2])},
        "window": seconds(12, 30, 60),
        "every": seconds(5, 9, 14, 45),
        "expire": seconds(70, 110, 1000),
        "tool_timeout": seconds(25, 70),
        "wait_due": "25s",
        "notify_after": "6s",
    }
    caps = [{"run_usd": 0.6}, {"day_usd": 0.6}, {"duration": seconds(21, 37)}, {"run_usd": 9, "duration": "50s"}]
    optional = [
        (0.6, "outcome", [random.choice([{"file": "out"}, {"command": ["test"], "pin": ["tests"]}])]),
        (0.2, "progress", {"git": "commits"}),
        (0.15, "reachable", {"command": ["ping"]}),
        (0.25, "heartbeat", seconds(6, 11)),
        (0.4, "startup", seconds(0, 7, 100)),
        (0.4, "cap", random.choice(caps)),
        (0.25, "budget_usd", random.choice([0.8, 2])),
        (0.35, "max_idle_cost_usd", 0.7),
        (0.3, "remind", "23s"),
        (0.3, "escalate_to", "lead"),
        (0.2, "settle", "3s"),
        (0.15, "schedule", {"cron": "* * * * *", "grace": "20s"}),
        (0.1, "always_on", True),
        (0.1, "monotonic", False),
    ]
    return keys | {key: value for chance, key, value in optional if random.random() < chance}


def random_config(random, earlier=None):
    """With its keys and rules in words. It has the clocks of the `earlier` one."""
    tasks, own = {name: _task(random, name) for name in "ab"}, _policy(random)
    built = {name: Task.model_validate(keys) for name, keys in tasks.items()}
    for name, task in earlier.catalog.tasks.items() if earlier else ():
        built[name] = built[name].but(**{key: getattr(task, key) for key in _CLOCKS})
    catalog = Catalog(built, Task(owner="ops", window="40s", every="9s", expire="90s"), policies() | {"own": own})
    added = [each for each in (*own.rules, *own.alerts) if "own_" in repr(each)]
    return Config(Path("/watchd.yaml"), _SETTINGS, catalog, {}, {}), f"tasks: {tasks}; own rules: {added}"
