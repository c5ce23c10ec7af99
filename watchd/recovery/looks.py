"""When a run must next be looked at, if no news of it comes.

A run is looked at every `interval`, for what has no timer: a rule that reads the clock, or what other runs have done.
A finished run needs that only while something is pending. The engine still wakes it for a pause, a silence, the brake,
a reload, a source's error, its worker's or node's coming and going, and a later complete run of its task.
"""

from watchd.recovery import caps, gate
from watchd.recovery.response import Response
from watchd.rules.policy import Policy
from watchd.runs import results
from watchd.runs.incident import Incident
from watchd.verdicts.judge import expires_at, next_change


def next_look(response: Response, policy: Policy) -> float:
    """After a response, and apart from the run's probes."""
    run, task, now = response.run, response.task, response.now
    if _is_at_rest(response, policy) and (expiry := expires_at(run, task, response.downtime)) > now:
        return min(expiry, response.next_look)
    return min(now + task.interval, next_change(run, task, response.downtime), response.next_look)


def _is_at_rest(response: Response, policy: Policy) -> bool:
    """One response that changes something may lead to another, so rest begins with one that does not."""
    run = response.run
    if response.changed or response.probes or not results.stands(run):
        return False
    if not (run.stopped or run.waits.idle) or run.waits.open or run.timers.tools:
        return False
    if run.is_instance or run.liveness.runtime_down:  # each look tells its service how it is
        return False
    return (
        _keeps_its_verdict(response, policy)
        and caps.is_at_rest(response)
        and (run.incident is None or _only_waits_for_a_person(response, run.incident))
    )


def _keeps_its_verdict(response: Response, policy: Policy) -> bool:
    verdict = response.verdict
    is_its_own = verdict.versions and verdict.versions.policy.startswith(policy.label)  # a result outlasts a reload
    tried = verdict.rules_tried if is_its_own else len(policy.rules)
    return tried <= policy.steady_when_finished or results.is_of_another_config(response.run, response.task)


def _only_waits_for_a_person(response: Response, incident: Incident) -> bool:
    """Reminders have their own timers."""
    if incident.executing or (incident.action and not incident.action.failure):
        return False
    return gate.has_had_its_last_word(response, incident)
