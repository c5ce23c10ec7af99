"""The engine's job that hands messages to the runs that ask."""

from collections.abc import Sequence
from dataclasses import replace

from watchd.adapter import Message
from watchd.engine.engine import Engine
from watchd.runs.record import RunRecord
from watchd.tasks.recovery import InterruptAction, NudgeAction


def collect(engine: Engine, names: Sequence[str]) -> tuple[list[Message], bool]:
    """A message passes the gate at the moment that it is handed over, not when it became due."""
    as_given = {engine.open.hasher.name(name): name for name in names}
    runs = [run for name in as_given if (run := engine.open.runs.get(name)) and (run.incident or run.stopped)]
    for run in runs:
        engine.mark(run, changed=False)
    if runs:
        engine.judge_marked()
    messages = [message for run in runs if not run.closed and (message := _message_for(engine, run))]
    return [replace(each, run=as_given[each.run]) for each in messages], any(_should_hold(engine, run) for run in runs)


def _message_for(engine: Engine, run: RunRecord) -> Message | None:
    incident = run.incident
    if incident and incident.ready_at is not None:
        for order in engine.respond(run, collecting=True).orders:
            return Message(run.id, "nudge" if order.kind == "nudge" else "interrupt", order.work.text)
    if incident and incident.action and incident.action.halt:
        incident.action.halt = False
        engine.mark(run)
        if incident.turn == run.turn.number and not run.stopped and engine.open.route(run, "halt"):
            (response := engine.response(run)).record(
                incident, "action", "halted", "Stopped the turn that the message started."
            )
            engine.apply(response)
            return Message(run.id, "halt", "The turn that watchd started has reached its limit.")
    return None


def _should_hold(engine: Engine, run: RunRecord) -> bool:
    response, incident = engine.response(run), run.incident
    task = response.task
    could_nudge = (
        task.mode == "recover"
        and isinstance(task.recovery.false_success, NudgeAction | InterruptAction)
        and run.handling.attempts < task.recovery.max_attempts
        and response.window.claimed
        and not (run.waits.open or run.identity.retry_of)
        and engine.open.route(run, "nudge") == "reply"
    )
    undecided = response.verifying or bool(incident and incident.decision == "gathering")
    return could_nudge and undecided and engine.now < run.turn.checkable_at + task.hold
