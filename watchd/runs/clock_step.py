"""When the host's clock steps back, what a run remembers goes back with it, so that ages and deadlines still hold."""

from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, get_args

from watchd.runs.record import RunRecord
from watchd.units import HostTime, SentTime


def rewound(run: RunRecord, seconds: float) -> RunRecord:
    """It finds the times by their types. A local run's events are dated by the same clock."""
    kinds = (HostTime, SentTime) if run.identity.local else (HostTime,)

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(each) for key, each in value.items()}
        if not is_dataclass(value) or isinstance(value, type):
            return value
        old = {name: (getattr(value, name), timed) for name, timed in _fields_of(type(value), kinds)}
        new = {name: each - seconds if each and timed else moved(each) for name, (each, timed) in old.items()}
        return replace(value, **new)

    record: RunRecord = moved(run)
    return record


@cache
def _fields_of(record: type, kinds: tuple[object, ...]) -> list[tuple[str, bool]]:
    return [(each.name, any(kind in (each.type, *get_args(each.type)) for kind in kinds)) for each in fields(record)]
