"""A finished turn's result. Only the turn's own evidence changes it: a reload or another run never does."""

from dataclasses import dataclass, replace

from watchd.orders import ActionKind
from watchd.rules.summary import summarize
from watchd.rules.window import UNDER_WAY, State, Verdict, Window
from watchd.runs import cap, cost
from watchd.runs.identity import directory_of
from watchd.runs.record import Basis, RunRecord
from watchd.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Result:
    id: str
    run: str
    task: str | None
    host: str | None
    runtime: str
    began_at: float
    ended_at: float
    state: State
    reason: str
    summary: str
    cost_usd: float | None
    actions: list[ActionKind]
    recovered: int  # how many of the actions worked
    cost_estimated: bool = False
    unpriced_calls: int = 0  # model calls that are not in `cost_usd`


def take_verdict(run: RunRecord, task: Task) -> bool:
    """Notes what the verdict rests on, if it is that of a finished turn. Returns whether that is news."""
    window, verdict, earlier = run.window, run.verdict, run.basis
    assert window and verdict
    if stands(run):
        return False
    awaited = run.waits.open or verdict.state in UNDER_WAY or window.outcome == "pending" or not window.settled
    over = verdict.state in ("complete", "ended") or (run.stopped and not awaited)
    unused = run.waits.idle and not (run.turn.reported or run.turn.has_steps or run.stopped)  # before a first prompt
    over = over and not unused and is_a_turn(run)
    run.basis = Basis(_evidence(run), task.outcome_version, _directory(run, task)) if over else None
    return run.basis != earlier


def is_a_turn(run: RunRecord) -> bool:
    """A service's own record has none, and an instance that is idle with nothing done has had none."""
    return not (run.service or (run.is_instance and run.waits.idle and not has_happened(run)))


def stands(run: RunRecord) -> bool:
    """Whether the turn has a result, and has given no new evidence since."""
    return run.basis is not None and run.basis.evidence == _evidence(run)


def is_of_another_config(run: RunRecord, task: Task) -> bool:
    """Whether the task promised something else, or somewhere else, when the turn got its result."""
    if not (run.basis and stands(run)):
        return False
    return run.basis.outcome != task.outcome_version or run.basis.directory not in (None, _directory(run, task))


def would_change(run: RunRecord, task: Task, verdict: Verdict) -> bool:
    """Whether a new verdict owes something to a new config or policy, as the evidence has not changed."""
    return stands(run) and (bool(run.verdict and run.verdict.state != verdict.state) or is_of_another_config(run, task))


def forget(run: RunRecord) -> None:
    run.basis = None


def _evidence(run: RunRecord) -> str:
    """It is stored, so a change to its form needs a migration."""
    turn, check, waits = run.turn, run.outcome.check, run.waits
    how, acted = turn.stop and ("claim" if turn.stop.claimed else turn.stop.how), turn.command_ended_at is not None
    return f"{turn.id} {turn.stops} {how} {check and check.status} {bool(waits.open)} {waits.idle} {acted}"


def _directory(run: RunRecord, task: Task) -> str | None:
    return str(directory_of(run, task)) if task.outcome else None


def has_happened(run: RunRecord) -> bool:
    """A run's first events, or a second report of one prompt, make a turn in which nothing happened."""
    in_trouble = run.incident and run.incident.turn == run.turn.number
    return bool(has_worked(run) or run.basis or in_trouble)


def has_worked(run: RunRecord) -> bool:
    return bool(run.stopped or run.turn.has_steps or run.cost.turn_usd)


def end_turn(run: RunRecord) -> None:
    """The next turn is about to take its place."""
    if run.closed or has_happened(run):
        cost.note_result(run)


def result_of(run: RunRecord, window: Window, verdict: Verdict) -> Result:
    """For a turn that has finished, or that will not go on: its run was closed, or the next turn has begun."""
    window = replace(window, lost_from=None) if window.lost_from else window  # that is no part of the turn
    who, state, reason, summary = run.identity, verdict.state, verdict.reasons[0], summarize(verdict, window)
    if who.missed and state == "ended":
        state, reason = "unreachable", "never_started"
    elif state in UNDER_WAY and run.stopped and window.outcome != "undefined":
        state, reason, summary = "uncertain", "not_checked", "It was over before its outcome check had an answer."
    elif state in UNDER_WAY:
        state, reason, summary = "ended", "unfinished", "It was over before it reported an end."
    return Result(
        id=run.turn.id,
        run=run.id,
        task=who.task,
        host=who.host,
        runtime=who.runtime,
        began_at=run.began_at,
        ended_at=max(run.began_at, run.stopped_at or run.liveness.contact_at),
        state=state,
        reason=reason,
        summary=summary,
        cost_usd=0 if cap.was_refused(run) else cost.of_result(run),
        cost_estimated=run.cost.totals.cost_estimated and run.cost.share.estimated_calls > 0,
        unpriced_calls=run.cost.share.unpriced_calls,
        actions=list(run.handling.actions),
        recovered=run.handling.recovered,
    )
