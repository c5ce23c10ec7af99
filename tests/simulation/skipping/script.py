"""All that agents and operators do in one seed. It is fixed beforehand, but for the runs that actions start.

Times are in eighths of a second. Those add up exactly, and often fall on a tick or on a timer's very end.
"""

from watchd.events import OWN_CAP, STOPPABLE, WRAPPED

from .configs import random_config

LENGTH_S = 220
_ROUTES = [{}, {}, {STOPPABLE: "1"}, {WRAPPED: "agent", OWN_CAP: "1.2"}, {WRAPPED: "command"}]
_ENDS = [
    *[{"kind": "claim"}] * 3,
    *({"kind": "end", "status": status} for status in ("ok", "ok", "error", "error", "cancelled")),
    {"kind": "idle"},
    {"kind": "exit", "pid": 42},
    {"kind": "heartbeat"},
]
_OPERATIONS = ("pause", "silence", "dismiss", "acknowledge", "restart", "suspend", "process", "source_error")


def script_of(random):
    """Each entry has a time, the name of a method of `Watcher`, and its argument."""
    config, words = random_config(random)
    script = [(0, "reload", (config, words))]
    for number in range(random.choice([2, 3, 4])):
        script += _agent(random, f"r{number}", random.randrange(8 * random.choice([10, 90])) / 8)
    for _ in range(random.choice([0, 0, 2, 5])):
        script.append((random.randrange(1, LENGTH_S), random.choice(_OPERATIONS), random.random()))
    if random.random() < 0.2:
        script.append((random.randrange(1, LENGTH_S), "reload", random_config(random, config)))
    script += [(random.randrange(1, LENGTH_S), "list_runs", None) for _ in range(6)]
    return sorted(script, key=lambda entry: entry[0])


def retry_of(random, parent, run):
    """The events of a run that an action starts, each after its delay."""
    return [(at, event | {"retry_of": parent}) for at, _, event in _agent(random, run, 0)]


def _agent(random, run, at):
    task = random.choice("ab")
    start = {"kind": "start", "workdir": f"/work/{task}/{random.choice('xxy')}", "route": random.choice(_ROUTES)}
    start |= {"interactive": random.random() < 0.2} | ({"pid": 42, "born": 1.0} if random.random() < 0.5 else {})
    events = [start] * (random.random() < 0.85)
    for turn in range(random.choice([1, 1, 2])):
        events += [{"kind": "turn"}] * (turn > 0 and random.random() < 0.7)
        events += [*_work(random, task), random.choice(_ENDS)]
    for event in events:
        yield at, "send", event | {"run": run} | ({"age_s": 5000} if random.random() < 0.01 else {})
        at += random.choice([0, 0, 0.125, 0.5, 0.875, 1, 1, 2, 2.375, 3] * 4 + [6, 11, 13, 31])


def _work(random, task):
    counts, prices = random.random() < 0.25, random.choice([[0.01, 0.05], [0.01, 0.3], [None, 0.1], [None]])
    for step in range(random.randrange(2, 30)):
        tool = {"name": "edit", "args": f"{random.random():.9f}", "result": "ok", "call": f"c{step}"}
        usage = {"kind": "usage", "input_tokens": 100, "cost_usd": random.choice(prices)}
        loop = [{"kind": "tool", "name": "login", "args": "x", "result": "denied"}] * random.choice([2, 5])
        wait = {"kind": "wait", "dependency": random.choice(["approval", "background"])}
        wait["key"] = random.choice(["", "detected"])
        progress = [{"kind": "progress", "value": random.randrange(step + 1)}] if counts else []
        begun, done = {"kind": "tool_start", **tool}, {"kind": "tool", **tool}
        usual = [[done], [begun, done], [usage], progress]
        rare = [
            loop,
            [usage] * 4,
            [wait, usage, {"kind": "resume"}],
            [begun],
            [{"kind": "heartbeat"}],
            [usage | {"task": random.choice([task, "a", "none"])}],
            [{"kind": "cost", "cost_usd": random.random(), "series": "total"}],
        ]
        yield from random.choice(usual * 7 + rare)
