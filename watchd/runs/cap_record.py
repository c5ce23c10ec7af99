"""What a run has used of its cap. `cap.py` keeps the count, and `watchd.recovery.caps` stops the run."""

from dataclasses import dataclass
from typing import Literal

from watchd.units import HostTime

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
    since: float = 0  # the date from which it counts
    # The part of the run's totals that does not count.
    usd: float = 0
    worked_s: float = 0
    old: bool = False  # its latest event is history from a source
    # When the first and the latest model call arrived that it has made since it claimed to be done.
    calls_after_claim: tuple[HostTime, HostTime] | None = None
    reached: Reached | None = None
