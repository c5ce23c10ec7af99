"""The config's `prices`: dollars for a million tokens of a model."""

from typing import Annotated

from pydantic import Field

from watchd.tasks.types import Conditions

Rate = Annotated[float, Field(ge=0)]


class Price(Conditions):
    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None
