"""The `cap` section of a task."""

from watchd.tasks.types import Conditions, Dollars, Period


class Cap(Conditions):
    run_usd: Dollars | None = None
    day_usd: Dollars | None = None
    duration: Period | None = None
