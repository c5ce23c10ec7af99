"""When a task's runs are due, and what becomes of a firing that never appears."""

from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import field_validator

from watchd.privacy.hashing import version_of
from watchd.runs import lifecycle
from watchd.runs.downtime import Downtime
from watchd.runs.record import Firing, RunRecord, Turn
from watchd.tasks.types import Model, Period
from watchd.units import timestamp

_EARLY_S = 30  # the scheduler's clock may be ahead of watchd's
_HOUR = 3600
_NICKNAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


class Schedule(Model):
    cron: str
    timezone: str = "UTC"
    grace: Period = 300

    @field_validator("cron")
    @classmethod
    def _fires(cls, cron: str) -> str:
        cron = _NICKNAMES.get(cron, cron)
        try:
            next(CronSim(cron, datetime.fromtimestamp(0, ZoneInfo("UTC"))))
        except (CronSimError, StopIteration) as error:
            why = str(error).lower() or "it never fires"
            raise ValueError(f'not a cron line ({why}): write five fields, like "0 6 * * 1-5"') from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"there is no time zone `{name}`: write it like Europe/Berlin") from None
        return name

    @cached_property
    def version(self) -> str:
        return version_of([self.cron, self.timezone])

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.timezone))

    def after(self, moment: float) -> float:
        """The first firing after that moment."""
        # From the second pass through a repeated hour, cronsim offers the first pass's firing, which is past.
        return next(due for each in CronSim(self.cron, self.local(moment)) if (due := each.timestamp()) > moment)

    def preview(self, now: float) -> list[str]:
        """The next three firings, in the schedule's own zone."""
        return [self.local(now := self.after(now)).isoformat(" ") for _ in range(3)]

    def awaited_after_run(self, due: float, now: float) -> float:
        """The firing to wait for, once a run has appeared."""
        return self.after(max(due, now)) if due - now <= min(_EARLY_S, self.grace) else due

    def missed(self, due: float, now: float, downtime: Downtime) -> float | None:
        """The firing to report, if the awaited one's grace is over. Of those that watchd was blind to, the last."""
        if now < due + self.grace or downtime.uptime(due, now) < self.grace + self._clock_change(due):
            return None
        while (following := self.after(due)) <= now and not downtime.uptime(due, following):
            due = following
        return due

    def _clock_change(self, due: float) -> float:
        """Schedulers disagree on when a skipped or repeated time of day comes, so each reading of it is allowed."""
        before, after = (self.local(due + shift).utcoffset() for shift in (-_HOUR, _HOUR))
        return abs((after - before).total_seconds()) if before is not None and after is not None else 0


def missed_run(task: str, runtime: str | None, due: float, now: float, downtime: Downtime) -> RunRecord:
    name = f"{task}@{timestamp(due).replace('.000', '')}"
    firing = Firing(unseen=downtime.uptime(due - _EARLY_S, now) < now - due + _EARLY_S - 0.001)
    return RunRecord(
        name,
        runtime or "schedule",
        "schedule",
        due,
        now,
        now,
        now,
        Turn(due),
        named_task=task,
        task=task,
        missed=firing,
    )


def follow(missed: RunRecord, now: float) -> None:
    """The task's next run has appeared."""
    assert missed.missed
    missed.missed.followed = True
    lifecycle.end(missed, "cancelled", "the task's next run began", now, now)
