"""The ways in which a turn stops, and starts again."""

from watchd.events import EndStatus
from watchd.runs.record import RunRecord

EXITED = "it exited before it finished"


def _stop(run: RunRecord, at: float, now: float) -> None:
    run.turn.stopped_at, run.turn.stop_arrived = at, now
    run.stops += 1
    run.tools.clear()


def claim(run: RunRecord, at: float, now: float, *, ended: bool = False) -> None:
    turn = run.turn
    verified = turn.claimed and turn.check and turn.check.stops == run.stops and turn.check.status == "pass"
    if verified:
        turn.stopped_at = at  # in case it belongs to a turn that is still on its way
    else:
        _stop(run, at, now)
    turn.claimed, turn.ended, turn.end_reason = True, "ok" if ended else None, None


def end(run: RunRecord, status: EndStatus, reason: str | None, at: float, now: float) -> None:
    turn = run.turn
    if turn.ended != status:  # two channels may report one end
        _stop(run, at, now)
    turn.claimed, turn.ended, turn.end_reason = False, status, reason or turn.end_reason
    run.waits = {key: wait for key, wait in run.waits.items() if wait.outlasts_error and status == "error"}


def reopen(run: RunRecord) -> None:
    turn = run.turn
    if run.stopped or (turn.retried and turn.check and turn.check.status == "pass"):
        turn.stopped_at, turn.claimed, turn.ended, turn.end_reason = None, False, None, None
        turn.check, turn.retried = None, False


def leave(run: RunRecord, pid: int | None, at: float, now: float) -> None:
    """A process left in good order. What that means depends on what the run was doing."""
    run.processes.pop(pid or 0, None)
    if pid and any(each.state != "gone" for each in run.processes.values()):
        return  # another process has the same run open
    run.processes.clear()
    run.exited = True
    detected = {wait.kind for wait in run.waits.values() if not wait.declared}
    if "rate_limit" in detected and not run.interactive:
        return  # a usage limit is no crash: the run waits for the provider
    forget_detected_waits(run)
    if run.stopped:
        return
    if run.interactive:
        end(run, "cancelled", None, at, now)
    elif "background" in detected:
        claim(run, at, now)
    else:
        end(run, "error", EXITED, at, now)


def forget_detected_waits(run: RunRecord) -> None:
    """A prompt or a tool dies with its process. A declared wait does not."""
    run.waits = {key: wait for key, wait in run.waits.items() if wait.declared}
    run.tools.clear()
