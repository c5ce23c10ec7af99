"""The one lock for all nodes, and the brake that is kept under it. On SQLite, every transaction has it."""

from typing import TYPE_CHECKING

from watchd.engine.brake import ACTIONS
from watchd.engine.due_runs import TROUBLED
from watchd.errors import BusyError
from watchd.recovery import notices

if TYPE_CHECKING:
    from watchd.engine.engine import Engine


def try_to_take(engine: "Engine") -> bool:
    """Whether this transaction has it. All that holds actions is then up to date."""
    if not engine.has_action_lock and engine.store.key_values.try_lock(ACTIONS):
        engine.has_action_lock = engine.open.states_changed = True
        engine.world.read_switches()
        engine.world.brake.read()
        engine.world.refresh()
        update_brake(engine)
    return engine.has_action_lock


def take(engine: "Engine") -> None:
    if not try_to_take(engine):
        raise BusyError


def update_brake(engine: "Engine") -> None:
    engine.open.update()
    changes = engine.world.brake.changes(engine.now) if engine.open.states_changed else {}
    engine.open.states_changed = False
    if changes and not engine.has_action_lock:
        try_to_take(engine)  # which comes back here. Whoever has the lock instead sees to the brake before it acts
        return
    engine.world.brake.take(changes)
    for states, outage, failed in changes.values():
        if outage and failed:
            engine.effects.lines.append(("brake_on", {"runs": len(failed)}))
            tasks = [(engine.catalog.task_named(run.task, run.worker), run.state) for run in failed]
            engine.post(notices.brake_on(engine.catalog, states, tasks, outage.since))
        else:
            engine.effects.lines.append(("brake_off", {}))
            engine.mark_all(TROUBLED)
