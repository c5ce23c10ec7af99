"""What an HTTP reply other than 2xx asks of the sender of a notice."""

from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

from watchd.notify.errors import UndeliveredError

_LONGEST_PAUSE_S = 3600  # so that one mistaken header cannot silence a channel for days
_OVERLOADED = (429, 502, 503, 504)
_GONE = 410
_FOR_ANY_NOTICE = (401, 404, 405, 407, 408, _GONE, 429)  # the other 4xx may be for what this notice holds


def refusal(status: int, headers: Mapping[str, str], now: float) -> UndeliveredError:
    pause = _retry_after(headers, now)
    if pause is None and status in _OVERLOADED:
        pause = 0
    moved = 300 <= status < 400
    return UndeliveredError(
        f"HTTP {status}" + (", and redirects are not followed: use the address that it leads to" if moved else ""),
        refused=400 <= status < 500 and status not in _FOR_ANY_NOTICE and pause is None,
        gone=status == _GONE,
        retry_after=pause,
        needs_setup=moved,
    )


def _retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """It is a number of seconds or a date. A date is by the server's clock, which its `Date` gives."""
    asked = headers.get("retry-after", "").strip()
    if asked.isdecimal():
        return min(float(asked), _LONGEST_PAUSE_S)
    if (until := _moment(asked)) is None:
        return None
    return min(max(0, until - (_moment(headers.get("date", "")) or now)), _LONGEST_PAUSE_S)


def _moment(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
