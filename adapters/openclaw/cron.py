"""A firing that OpenClaw records as failed. One that it calls ok means only that the turn ended."""

from watchd.adapter import Event

from .ledger import FailedFiring, Ledger


def failure_events(firing: FailedFiring, ledger: Ledger) -> list[Event]:
    named = {"job": ledger.job_names.get(firing.job), "job_id": firing.job, "agent": firing.agent}
    labels = {name: value for name, value in named.items() if value}
    run, at = firing.run, firing.at
    reason = None if firing.session else "the cron job failed with no agent session"
    return [
        Event(run=run, kind="start", at=at, id=f"firing:{at}", labels=labels),
        Event(run=run, kind="end", at=at, id=f"failed:{at}", status="error", reason=reason),
    ]
