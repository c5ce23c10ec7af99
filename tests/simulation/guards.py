"""Breaks the product on purpose, one guard at a time, to show that the simulation would notice.

Where a guard has another behind it, both are broken.
"""

import inspect
import textwrap
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name

from .runner import play

CATCHES = Path(__file__).with_name("catches.json")  # for each guard, a seed that notices it broken
_GATE, _APPROVALS, _INCIDENTS = "recovery.gate", "recovery.approvals", "recovery.incidents"
_ENGINE = "daemon.engine.Engine"

# Each guard: the promise that it keeps, then edits as (function, its text, what takes the text's place).
GUARDS = {
    "one action for an incident": (
        "acts_once",
        (f"{_GATE}._spent", "if incident.action:", "if False:"),
        ("store.incidents.Incidents.add_action", "self._insert", "self._upsert"),
    ),
    "attempts for a run": ("acts_once", (f"{_GATE}._start", "attempts += 1", "attempts += 0")),
    "no retry of a retry": ("acts_once", (f"{_GATE}._spent", "or step.run.retry_of", "")),
    "the daily cap": ("acts_once", (f"{_GATE}._spent", ">= limits.max_per_day", "> 1000")),
    "no new start after a crash": (
        "acts_once",
        ("recovery.recheck.after_restart", '"adopt"', '"start", plans.Work(command=["again"])'),
    ),
    "no undo of an unknown result": ("acts_once", ("recovery.recheck._undo", '("unknown", "not_started")', "()")),
    "approval is asked": ("only_with_approval", ("recovery.plans.needs_approval", "or not action.reversible", "")),
    "approval is awaited": (
        "only_with_approval",
        (f"{_APPROVALS}.obtain", 'is None:\n        return "needs_approval"', "is None:\n        return None"),
    ),
    "approval expires": (
        "only_with_approval",
        (f"{_APPROVALS}.review", "step.has_come(", "approval.status == 'pending' and step.has_come("),
    ),
    "approval is void after an edit": (
        "only_with_approval",
        (f"{_APPROVALS}.review", 'void(step, incident, "the action has changed")', "pass"),
    ),
    "approval is decided once": (
        "only_with_approval",
        ("daemon.operations.decide", 'approval.status != "pending" or', 'approval.status == "void" or'),
        (f"{_APPROVALS}.decide", ' and approval.status == "pending"', ""),
    ),
    "no action while waiting": ("never_while_waiting", (f"{_GATE}.held", "step.run.is_waiting", "False")),
    "no action while uncertain": (
        "never_while_uncertain",
        (
            f"{_GATE}.consider",
            "action_for(step.verdict.state)",
            "action_for(step.verdict.state) or step.task.recovery.stuck",
        ),
    ),
    "the pause": ("never_while_held", (f"{_GATE}.held", "step.world.is_paused()", "False")),
    "a silence": ("never_while_held", (f"{_GATE}.held", "step.world.is_silenced(step.run, step.now)", "False")),
    "the brake": ("never_while_held", (f"{_GATE}.held", "step.world.is_braked()", "False")),
    "the mode": ("never_while_held", (f"{_GATE}.held", 'step.task.mode == "recover"', "True")),
    "complete needs an outcome": (
        "complete_is_earned",
        ("core.policy.Rule.verdict", 'window.outcome != "pass"', "False"),
    ),
    "a late turn needs its own outcome": ("complete_is_earned", ("core.fold._turn", "_late_turn(arrival)", "pass")),
    "an incident resolves on evidence": (
        "resolved_on_evidence",
        (f"{_INCIDENTS}._has_cleared", '"false_success": False', '"false_success": True'),
    ),
    "a retry must get somewhere": (
        "resolved_on_evidence",
        (f"{_INCIDENTS}._was_replaced", 'retry.state == "complete" and', "True or"),
    ),
    "a failed commit is not acknowledged": (
        "nothing_lost",
        ("store.database.Store.transaction", "            raise\n", "            pass\n"),
    ),
    "memory is reloaded after a failed commit": (
        "nothing_lost",
        (f"{_ENGINE}.transact", "self._loaded = False", "pass"),
    ),
    "a repeat counts once": ("nothing_lost", ("daemon.evidence.ingest", "if not earlier:", "if True:")),
    "blind time does not count": ("healthy_left_alone", ("core.sight.Sight.between", "seconds -= ", "_ = ")),
    "a step back of the clock": (
        "healthy_left_alone",
        (f"{_ENGINE}._mind_the_gap", "self.now < self._seen_at", "False"),
    ),
    "a failed notice is sent again": ("owner_hears", ("daemon.courier.note_failure", "error.final", "True")),
    "a notice is sent once": ("notified_once", ("recovery.notices._first", "what not in incident.notified", "True")),
    "an action that fails escalates": (
        "comes_to_rest",
        ("recovery.recheck.conclude", "escalation.escalate(step, incident, action.failure)", "pass"),
    ),
}


@contextmanager
def _edited(name, old, new):
    function = inspect.unwrap(resolve_name(f"watchd.{name}"))
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, f"{name} has changed: it no longer says `{old}` once"
    namespace, original = {}, function.__code__
    exec(source.replace(old, new), function.__globals__, namespace)
    function.__code__ = inspect.unwrap(namespace[function.__name__]).__code__
    try:
        yield
    finally:
        function.__code__ = original


def first_catch(guard, seeds=range(1000)):
    """The first seed that finds the guard's own promise broken, and its message; or None."""
    promise, *edits = GUARDS[guard]
    with ExitStack() as stack:
        for edit in edits:
            stack.enter_context(_edited(*edit))
        failures = ((seed, play(seed).failure or "") for seed in seeds)
        return next(((seed, failure) for seed, failure in failures if failure.startswith(promise)), None)
