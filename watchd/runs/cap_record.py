"""What a run has used of its cap. `cap.py` keeps the count, and `watchd.recovery.caps` stops the run."""

from dataclasses import dataclass
from typing import Literal

from watchd.units import HostTime, SentTime

Limit = Literal["cap_usd", "run_usd", "day_usd", "duration"]  # the first is that of `watchd run --cap-usd`
# The ways to stop a run, gentlest first.
Way = Literal["reply", "push", "wrapper", "terminate", "kill"]


@dataclass(slots=True)
class Try:
    """One way of stopping the run."""

    way: Way
    at: HostTime
    model_calls: int  # the run's, then


@dataclass(slots=True)
class Reached:
    limit: Limit
    text: str
    told: bool = False
    tried: Try | None = None  # the latest
    gave_up: bool = False  # every way has been tried
    obeyed: bool = False  # the run has itself reported its end since


@dataclass(slots=True)
class CapUse:
    since: SentTime = 0  # the date from which it counts
    # The part of the run's totals that does not count.
    usd: float = 0
    worked_s: float = 0
    old: bool = False  # its latest event is history from a source
    late_call_at: HostTime | None = None  # of the first model call since its turn stopped
    goes_on: bool = False  # more have followed
    wrapper: str | None = None  # while `watchd run` is there: whether it started an `agent`, or another `command`
    wrapper_at: HostTime = 0  # when that was last heard from
    own_usd: float | None = None  # its `--cap-usd`
    reached: Reached | None = None
