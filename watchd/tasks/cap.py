"""The `cap` section of a task."""

from typing import Self

from pydantic import model_validator

from watchd.tasks.types import Conditions, Dollars, Period


class Cap(Conditions):
    run_usd: Dollars | None = None
    day_usd: Dollars | None = None
    duration: Period | None = None

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give `run_usd`, `day_usd` or `duration`; for no cap, write `cap: null`")
        return self
