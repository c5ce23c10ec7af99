"""When scheduled reports are due. Each one's last firing is committed with its notice, so it is sent once."""

from dataclasses import dataclass
from typing import Any

from cronsim import CronSim

from watchd.config.reports import ScheduledReport
from watchd.engine.engine import Engine
from watchd.recovery.response import Notice
from watchd.reports.notice import notice_data
from watchd.reports.period import LONGEST_S, Period

_SCOPE = "reports"
_WRONG_CLOCK_S = 86400


@dataclass(frozen=True)
class Due:
    key: str
    owner: str
    period: Period


def _schedules(engine: Engine) -> dict[str, ScheduledReport]:
    """Two entries that are alike have one key."""
    return {f"{each.version} {each.owner}": each for each in engine.config.settings.reports}


def _latest(schedule: ScheduledReport, now: float) -> float:
    """The last firing until now. Counted forwards at the end, as a repeated hour reads otherwise backwards."""
    firing = next(CronSim(schedule.cron, schedule.local(now - 7200), reverse=True)).timestamp()
    while (following := schedule.after(firing)) <= now:
        firing = following
    return firing


def forget_removed(engine: Engine) -> None:
    """At a start or a reload. An entry that comes back later owes no report for the time between."""
    key_values = engine.store.key_values
    key_values.write(_SCOPE, dict.fromkeys(key_values.read(_SCOPE).keys() - _schedules(engine).keys()))


def due_reports(engine: Engine) -> list[Due]:
    """After downtime, one report covers all the firings that were missed."""
    fired, now, due = engine.store.key_values.read(_SCOPE), engine.now, []
    for key, schedule in _schedules(engine).items():
        # A small step back repeats no report. After a large one, the last was sent by a clock that was wrong.
        if key not in fired or fired[key] > now + _WRONG_CLOCK_S:
            engine.store.key_values.write(_SCOPE, {key: _latest(schedule, now)})
        elif now >= max(schedule.after(fired[key]), engine.downtime.caught_up_at):
            until = _latest(schedule, now)
            due.append(Due(key, schedule.owner, Period(max(fired[key], until - LONGEST_S), until, schedule.timezone)))
    return due


def send_report(engine: Engine, due: Due, report: dict[str, Any]) -> None:
    """While the report was being read, another node may have sent it, or a reload removed it."""
    fired = engine.store.key_values.read(_SCOPE).get(due.key)
    if fired is not None and fired <= due.period.since and due.key in _schedules(engine):
        engine.store.key_values.swap(_SCOPE, due.key, fired, due.period.until)
        engine.post([Notice("report", due.owner, notice_data(report))])
