"""The time that a report covers, and its days in a time zone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from watchd.errors import BadInputError
from watchd.units import parse_duration, parse_time, timestamp

LONGEST_DAYS = 1000
LONGEST_S = LONGEST_DAYS * 86400
_USUAL_S = 7 * 86400
_DAY = timedelta(days=1)
_FORMS = "write a duration such as 7d, a date such as 2026-12-01, or a time such as 2026-12-01T09:00:00Z"


@dataclass(frozen=True)
class Period:
    since: float
    until: float  # the first moment that is left out
    timezone: str = "UTC"

    def days(self) -> Iterator[tuple[date, float, float]]:
        """Each calendar day, with the start and the end of its share of the period."""
        zone, start = ZoneInfo(self.timezone), self.since
        day = datetime.fromtimestamp(start, zone).date()
        while start < self.until:
            if (end := min(_start_of(day + _DAY, zone), self.until)) > start:  # a zone can skip a whole day
                yield day, start, end
                start = end
            day += _DAY


def _start_of(day: date, zone: ZoneInfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()


def parse_period(since: str | None, until: str | None, timezone: str | None, now: float) -> Period:
    """By default it ends now, begins a week before its end, and has the days of UTC."""
    try:
        zone = ZoneInfo(timezone or "UTC")
    except (KeyError, ValueError, OSError):
        raise BadInputError("timezone: there is no such time zone: write it like Europe/Berlin") from None

    def moment(name: str, text: str) -> float:
        try:
            return parse_moment(text, now, zone, whole_day=name == "until")
        except ValueError as error:
            raise BadInputError(f"{name}: {error}") from None

    end = moment("until", until) if until else now
    start = moment("since", since) if since else end - _USUAL_S
    if start >= end:
        raise BadInputError(f"since ({timestamp(start)}) must be earlier than until ({timestamp(end)})")
    if end - start > LONGEST_S:
        raise BadInputError(f"a report covers at most {LONGEST_DAYS:,} days: choose a shorter period")
    return Period(start, end, zone.key)


def parse_moment(text: str, now: float, zone: ZoneInfo, *, whole_day: bool = False) -> float:
    """A duration counts back from now. A date means the day's start, or with `whole_day` its end."""
    text = text.strip()
    if re.fullmatch(r"\d{10}(\.\d+)?", text):
        return parse_time(text)
    try:
        if not re.match(r"\d{4}-", text):
            return now - parse_duration(text)
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"not a duration, a date or a time: {_FORMS}") from None
    if not 1970 <= moment.year < 3000:
        raise ValueError("the year must be from 1970 to 2999")
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return _start_of(moment.date() + _DAY * whole_day, zone)
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
