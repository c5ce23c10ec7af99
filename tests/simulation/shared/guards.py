"""The guards that only a shared world puts to the test."""

from dataclasses import replace
from math import inf
from unittest import mock

from watchd.engine import brake
from watchd.engine.brake import Brake
from watchd.engine.engine import Engine
from watchd.engine.other_runs import OtherRuns
from watchd.runs import downtime, identity, lifecycle, outcome, progress, results
from watchd.runs.identity import Catalog
from watchd.store.incidents import Incidents
from watchd.store.open_runs import OpenRunRows
from watchd.system import processes
from watchd.worker.probes.command_queue import CommandQueue

from ..breaks import always, instead, skipped


def _assign_again(assign, catalog, run):
    basis, run.basis = run.basis, None
    assign(catalog, run)
    run.basis = basis


def _without_its_action(turns_of, others, run):
    handling, turn = replace(run.handling, incident=None), replace(run.turn, command_ended_at=None)
    return turns_of(others, replace(run, handling=handling, turn=turn))


def _forget_the_probes(reconfigure, engine, config):
    engine.probing.clear()
    reconfigure(engine, config)


def _check_at_each_interval(next_check_at, run, task):
    moment, check = next_check_at(run, task), outcome.current_check(run, task)
    return min(moment, check.at + task.interval) if moment and check else moment


def _forget_the_judge(take, run, task, found):
    take(run, task, replace(found, judged=False))


def _count_closed_runs_too(entered_at, table, states, since, most):
    return (
        [inf] * len(entered_at(table, states, 0, most))
        if states is brake._OVER
        else entered_at(table, states, since, most)
    )


SHARED_GUARDS = {
    "no check counts once another run has begun": ("result_stays", always(OtherRuns, "since_stop", "none")),
    "a late check is not the run's own": (
        "own_work",
        instead(OtherRuns, "since_stop", lambda real, *given: real(*given).replace("later", "older")),
    ),
    "another run's action is work too": (
        "result_stays",
        instead(OtherRuns, "_turns_of", _without_its_action),
    ),
    "an old id begins a new turn": ("comes_to_rest", always(lifecycle, "begins_turn", False)),
    "an end does not repeat a claim's check": ("own_work", always(lifecycle, "_is_same_claim", False)),
    "a result outlives a new outcome": (
        "result_stays",
        always(results, "would_change", False),
        always(results, "is_of_another_config", False),
    ),
    "a result outlives a rename": ("result_stays", instead(Catalog, "assign", _assign_again)),
    "runs that came in downtime are heard first": ("own_work", mock.patch.object(downtime, "CATCH_UP_S", 0)),
    "shared progress is set aside": ("own_work", always(OtherRuns, "share_progress", False)),
    "progress without steps may be its own": ("healthy_left_alone", always(progress, "may_be_its_own", False)),
    "checks follow a worktree": ("healthy_left_alone", always(identity, "move", False)),
    "one command at a time": (
        "healthy_left_alone",
        instead(CommandQueue, "run", lambda _, it, task, place, command: it._execute((task, place), command)),
    ),
    "a check that was left running is awaited": ("healthy_left_alone", always(CommandQueue, "adopt", None)),
    "a reload starts no second check": ("checks_no_more", instead(Engine, "reconfigure", _forget_the_probes)),
    "checks grow rare": ("checks_no_more", instead(outcome, "next_check_at", _check_at_each_interval)),
    "a judge is asked once": ("checks_no_more", instead(outcome, "take", _forget_the_judge)),
    "a stranger is not adopted": ("healthy_left_alone", always(processes, "is_born_after", False)),
    "progress is read again before an action": ("healthy_left_alone", skipped("checking_again", "may_be_working")),
    "a restarted job gets no new attempt": ("acts_once", always(lifecycle, "_follows_a_command", False)),
    "old runs do not dilute the brake": (
        "brakes_for_outages",
        instead(OpenRunRows, "entered_at", _count_closed_runs_too),
    ),
    "the brake has two groups": ("brakes_for_outages", instead(Brake, "holds", lambda _, it, cause: it.is_on)),
    "the brake releases nothing stale": ("brakes_for_outages", skipped("outage")),
    "a later success supersedes": ("comes_to_rest", always(OtherRuns, "has_later_complete", False)),
    "good nudges are not capped": ("recovery_goes_on", always(Incidents, "note_good_nudge", None)),
}
