"""When the host's clock steps back, what a run remembers goes back with it, so that ages and deadlines still hold."""

from watchd.runs.record import RunRecord


def rewind(run: RunRecord, seconds: float) -> None:
    def shift(record: object, *names: str) -> None:
        for name in names:
            if moment := getattr(record, name, None):
                setattr(record, name, moment - seconds)

    turn, incident = run.turn, run.incident
    if incident:  # a wait's notice is remembered by when the wait began
        renamed = {f"waiting {wait.since}": f"waiting {wait.since - seconds}" for wait in run.waits.values()}
        incident.notified = [renamed.get(each, each) for each in incident.notified]
    shift(run, "arrived_at", "contact_at", "clock", "down_since", "usage_at", "verdict_at")
    shift(turn, "at", "gained_at", "looping_since", "stop_arrived")
    for result in (turn.reading, turn.check, run.reach):
        shift(result, "at")
    for state in (*run.processes.values(), *run.waits.values(), *run.tools.values()):
        shift(state, "since", "due")
    if run.local:  # its events are dated by the same clock
        shift(turn, "stepped_at", "stopped_at", "resumed_at")
        for wait in run.waits.values():
            shift(wait, "at")
    if incident:
        shift(incident, "cause_at", "ready_at", "released_at")
        shift(incident.approval, "expires_at", "decided_at")
    if action := incident and incident.action:
        for record in (action.execution, action.undo, *action.retries.values()):
            shift(record, "started_at", "ended_at", "at")
