"""How far each large request has been stored, so that one that is sent again after a failure counts once.

Each attempt has a mark, which is committed with its slices and goes with the last. A new attempt takes over the mark
of an earlier one with the same events. If that one is still going, it finds its mark gone and begins again, so two
identical requests that both succeed still count twice.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

from watchd.engine.engine import Engine
from watchd.events import WorkerId
from watchd.orders import Part
from watchd.slices import SLICE

_SCOPE = "requests"
_KEPT_S = 86400


def take_part(
    engine: Engine, part: Part, worker: WorkerId | None, store: Callable[[], tuple[int, int]]
) -> tuple[int, int] | None:
    """Returns what it adds to the request's counts of new and refused events, or None if it must begin again."""
    key_values, prefix = engine.store.key_values, f"{engine.world.hasher.exact([worker and worker.key, part.request])} "
    mark, new, refused = key_values.pop(_SCOPE, name := prefix + part.attempt), 0, 0
    if mark is None and part.index and not worker:  # a worker sends one attempt after another, and cannot be told
        return None
    if mark is None and part.resumes and not part.index and (left := _take_over(engine, prefix)):
        mark, new, refused = left, left["new"], left["refused"]
    mark = mark or {"done": part.index, "new": 0, "refused": 0}
    if part.index >= mark["done"]:
        added, left_out = store()
        mark = {"done": part.index + 1, "new": mark["new"] + added, "refused": mark["refused"] + left_out}
        new, refused = new + added, refused + left_out
    if not part.last:
        key_values.write(_SCOPE, {name: mark | {"at": engine.now}})
    return new, refused


def _take_over(engine: Engine, prefix: str) -> Any:
    """The mark that has stood still for longest is the likeliest to have been left."""
    marks = engine.store.key_values.read(_SCOPE)
    names = sorted((name for name in marks if name.startswith(prefix)), key=lambda name: marks[name]["at"])
    return next(filter(None, (engine.store.key_values.pop(_SCOPE, name) for name in names)), None)


def forget_old(engine: Engine) -> None:
    old = (name for name, mark in engine.store.key_values.read(_SCOPE).items() if engine.now - mark["at"] > _KEPT_S)
    engine.store.key_values.write(_SCOPE, dict.fromkeys(islice(old, SLICE)))
