"""Breaks the product on purpose, one guard at a time, to show that the simulation would notice.

Where a guard has another behind it, both are broken.
"""

from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

from watchd.engine import clock_step, controls
from watchd.engine.run_cache import RunCache
from watchd.errors import StoreError
from watchd.notify.backlog import Backlog
from watchd.orders import Work
from watchd.recovery import approvals, gate, incidents, notices, recheck
from watchd.recovery.response import Response
from watchd.rules.policy import Rule
from watchd.runs import lifecycle
from watchd.runs.downtime import Downtime
from watchd.store.database import Store
from watchd.store.incidents import Incidents
from watchd.store.runs import Runs
from watchd.tasks.recovery import Recovery

from .breaks import always, instead, skipped
from .runner import play
from .shared.guards import SHARED_GUARDS
from .workers.guards import WORKERS_GUARDS

CATCHES = Path(__file__).with_name("catches.json")  # for each guard, a seed that notices it broken


def _spend_no_attempt(start, candidate, *arguments):
    start(candidate, *arguments)
    candidate.run.handling.attempts -= 1


def _count_only_its_own_attempts(candidate):
    return candidate.run.handling.attempts >= candidate.task.recovery.max_attempts


def _take_asking_for_an_answer(candidate, needs_approval=gate.CHECKS["needs_approval"]):
    return needs_approval(candidate) and not approvals.live(candidate.incident)


def _start_again(after_restart, response):
    after_restart(response)
    response.orders = [replace(order, verb="start", work=Work(command=["again"])) for order in response.orders]


def _undo_whatever_the_result(undo, response, incident, action):
    result, action.execution.result = action.execution.result, "done"
    started = undo(response, incident, action)
    action.execution.result = result
    return started


def _keep_what_was_granted(review, response, incident):
    if incident.approval and incident.approval.status == "approved":
        incident.approval.expires_at = response.now + 60
    review(response, incident)


def _keep_after_an_edit(void, response, incident, why):
    if why != "the action has changed":
        void(response, incident, why)


def _decide_again(decide, engine, name, **decision):
    approval = engine.store.incidents.approval(name)
    run = approval and engine.find(approval.run)
    if run and run.incident and run.incident.approval == approval and approval.status != "void":
        run.incident.approval.status = "pending"
        engine.store.incidents.save_approvals([run.incident.approval])
    return decide(engine, name, **decision)


def _take_any_retry(was_replaced, response, incident):
    return bool(incident.action and incident.action.retries)


@contextmanager
def _hide_a_failed_commit(transaction, store, **how):
    with suppress(StoreError), transaction(store, **how):
        yield


def _keep_memory(_, cache):
    cache.keep()


def _give_up_at_once(note_failure, backlog, attempt, error):
    error.final = True
    note_failure(backlog, attempt, error)


def _escalate_no_failure(escalate, response, incident, code):
    if not (incident.action and incident.action.failure == code):
        escalate(response, incident, code)


# Each guard: the promise that it keeps, then its breaks.
GUARDS = {
    "one action for an incident": (
        "acts_once",
        skipped("already_acted"),
        instead(Incidents, "add_action", lambda real, it, name, task, now: real(it, f"{name} {now}", task, now)),
    ),
    "attempts for a run": ("acts_once", instead(gate, "_start", _spend_no_attempt)),
    "no retry of a retry": ("acts_once", mock.patch.dict(gate.CHECKS, attempts_spent=_count_only_its_own_attempts)),
    "the daily cap": ("acts_once", skipped("daily_cap")),
    "no new start after a crash": ("acts_once", instead(recheck, "after_restart", _start_again)),
    "no undo of an unknown result": ("acts_once", instead(recheck, "_undo", _undo_whatever_the_result)),
    "approval is asked": ("only_with_approval", skipped("needs_approval")),
    "approval is awaited": (
        "only_with_approval",
        mock.patch.dict(gate.CHECKS, needs_approval=_take_asking_for_an_answer),
    ),
    "approval expires": ("only_with_approval", instead(approvals, "review", _keep_what_was_granted)),
    "approval is void after an edit": ("only_with_approval", instead(approvals, "void", _keep_after_an_edit)),
    "approval is decided once": ("only_with_approval", instead(controls, "decide", _decide_again)),
    "no action while waiting": ("never_while_waiting", skipped("run_is_waiting")),
    "no action while uncertain": (
        "never_while_uncertain",
        instead(Recovery, "action_for", lambda real, it, state: real(it, "stuck" if state == "uncertain" else state)),
    ),
    "the pause": ("never_while_held", skipped("paused")),
    "a silence": ("never_while_held", skipped("silenced")),
    "the brake": ("never_while_held", skipped("braked")),
    "the mode": ("never_while_held", skipped("observe_mode", "notify_mode")),
    "complete needs an outcome": (
        "complete_is_earned",
        instead(Rule, "verdict", lambda real, rule, window: real(rule, replace(window, outcome="pass"))),
    ),
    "a late turn needs its own outcome": ("complete_is_earned", always(lifecycle, "_late_turn", None)),
    "an incident resolves on evidence": (
        "resolved_on_evidence",
        instead(incidents, "_has_cleared", lambda real, *given: given[-1] == "false_success" or real(*given)),
    ),
    "a retry must get somewhere": ("resolved_on_evidence", instead(incidents, "_was_replaced", _take_any_retry)),
    "a failed commit is not acknowledged": ("nothing_lost", instead(Store, "transaction", _hide_a_failed_commit)),
    "memory is reloaded after a failed commit": ("nothing_lost", instead(RunCache, "roll_back", _keep_memory)),
    "a repeat counts once": (
        "nothing_lost",
        always(Runs, "known", {}),
        instead(Runs, "add_events", lambda real, runs, events, keys, now: real(runs, events, {}, now)),
    ),
    "blind time does not count": (
        "healthy_left_alone",
        instead(Downtime, "uptime", lambda real, downtime, start, end: real(Downtime(), start, end)),
    ),
    "a step back of the clock": ("healthy_left_alone", always(clock_step, "follow_back", None)),
    "a failed notice is sent again": ("owner_hears", instead(Backlog, "note_failure", _give_up_at_once)),
    "a notice is sent once": ("notified_once", instead(notices, "_first", lambda real, *given: real(*given) or True)),
    "an action that fails escalates": ("comes_to_rest", instead(Response, "escalate", _escalate_no_failure)),
    **SHARED_GUARDS,
    **WORKERS_GUARDS,
}
_WORLD_OF = dict.fromkeys(SHARED_GUARDS, "shared") | dict.fromkeys(WORKERS_GUARDS, "workers")


def first_catch(guard, seeds=range(1000)):
    """The first seed that finds the guard's own promise broken, and its message; or None."""
    (promise, *breaks), world = GUARDS[guard], _WORLD_OF.get(guard, "apart")
    with ExitStack() as stack:
        for each in breaks:
            stack.enter_context(each)
        failures = ((seed, play(seed, world).failure or "") for seed in seeds)
        return next(((seed, failure) for seed, failure in failures if failure.startswith(promise)), None)
