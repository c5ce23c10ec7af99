"""What the built-in adapters need in order to describe a model call. They leave its price to the engine."""

from watchd.events import ModelCall
from watchd.runs.pricing import SELF_HOSTED, estimate, names_own_server

__all__ = ["SELF_HOSTED", "ModelCall", "is_listed", "names_own_server"]


def is_listed(call: ModelCall) -> bool:
    """Whether the price list knows its model."""
    return estimate(call, 0, {}) is not None
