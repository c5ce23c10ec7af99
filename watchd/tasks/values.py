"""A run's values, as its commands get them."""

from collections.abc import Mapping


def variables(values: Mapping[str, str]) -> dict[str, str]:
    return {"WATCHD_RUN": values.get("run", ""), "WATCHD_TASK": values.get("task", "")}
