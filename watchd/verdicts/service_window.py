"""The window of a service's own record.

A policy that does not know `service` still decides well: a living service looks idle to it, and a dead one down.
"""

from watchd.rules.window import ServiceState, Signal, Window
from watchd.runs import liveness, service
from watchd.runs.downtime import Downtime
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task


def service_window(run: RunRecord, task: Task, downtime: Downtime) -> Window:
    signs, state, silence = run.liveness, _state(run, task, downtime), liveness.silence_of(run, downtime)
    window = Window(run=run.id, window_s=task.window, age_s=task.window, service=state, contact_age_s=round(silence, 3))
    window.worker_gone, window.node_gone, window.source_error = signs.worker_gone, signs.node_gone, signs.source_error
    if state in ("restarting", "down"):
        window.reachability, window.down_reason = "down", service.why_down(run, task)
        window.in_startup, window.last_instance = state == "restarting", run.service.latest if run.service else None
    elif state == "stopped":
        window.ended = "cancelled"
    elif state != "unknown":
        window.reachability = "up" if state == "up" else "unknown"
        window.idle = state == "unseen" or not (signs.worker_gone or signs.node_gone)
    reading = signs.reach if task.reachable else None
    age_s = round(max(0, run.timers.clock - (reading.at if reading else signs.contact_at)), 3)
    window.signals = {name: Signal("none", None) for name in ("dependency", "progress", "outcome", "cost")}
    window.signals = {"reachability": Signal("probe" if reading else "its runs", age_s)} | window.signals
    return window


def _state(run: RunRecord, task: Task, downtime: Downtime) -> ServiceState:
    known, reading = run.service, run.liveness.reach
    assert known
    if not known.seen:
        return "unseen"
    if service.is_stopped(known):
        return "stopped"
    if service.has_stayed_down(run, task, downtime):
        return "unknown" if service.why_down(run, task) == "probe_error" else "down"
    if known.failing_since is not None:
        return "restarting"
    watched = any(known.instances.values()) or (task.reachable and reading and reading.value)
    return "up" if watched or liveness.silence_of(run, downtime) < task.window + task.startup_s else "silent"
