"""A daemon that has its database to itself. It holds every run, and notices by its own clock when it was down."""

from collections.abc import Sequence
from typing import Any

from watchd.engine.engine import Engine, Role
from watchd.recovery import incidents
from watchd.recovery.response import Response
from watchd.runs.clock_step import rewound
from watchd.runs.downtime import LONGEST_GAP_S, Downtime
from watchd.runs.record import RunRecord

_ALIVE_EVERY_S = 5


class Single:
    nodes: Sequence[str] = ()
    joined_at: float = 0
    runs_per_tick: int | None = None

    def __init__(self, *, real_time: bool = True) -> None:
        """Without `real_time`, a jump of the clock is time in which watchd was looking."""
        self._real_time, self._alive_at = real_time, 0.0

    def begin(self, engine: Engine) -> None:
        # Any gap counts after a start, and after a failed commit, which refused evidence.
        seen_at, allowed = engine.committed_at, LONGEST_GAP_S if engine.loaded else 0
        if not engine.loaded:
            engine.load(engine.store.runs.open_runs())
        if starting := not seen_at:
            alive_at = engine.store.key_values.read("sight").get("alive_at", 0)
            seen_at = max([alive_at, *(run.timers.clock for run in engine.open.runs.values())]) or engine.now
        if engine.now < seen_at:
            self._follow_the_clock_back(engine, seen_at - engine.now)
        elif self._real_time and engine.now - seen_at > allowed:
            engine.record_downtime(seen_at)  # this write also shows whether a full disk has room again
            self.leave(engine)
        if starting:  # with the downtime known, as that puts off their probes
            engine.adopt(engine.open.runs.values())

    def _follow_the_clock_back(self, engine: Engine, step: float) -> None:
        """The step hides the time that passed since the last commit. A little too much does no harm."""
        seconds = step + LONGEST_GAP_S
        engine.effects.lines.append(("clock_stepped_back", {"seconds": round(step, 3)}))
        engine.store.notices.rewind(seconds, engine.now)
        engine.load([rewound(run, seconds) for run in engine.open.runs.values()])
        engine.world.brake.rewind(seconds)
        engine.workers.rewind(seconds, engine.now)
        engine.unwritten.runs |= engine.open.runs
        engine.downtime = Downtime([(start - seconds, end - seconds) for start, end in engine.downtime.periods])
        engine.record_downtime(engine.now - LONGEST_GAP_S)
        self.leave(engine)

    def end(self, engine: Engine) -> None:
        if self._real_time and engine.now - self._alive_at >= _ALIVE_EVERY_S:
            self.leave(engine)

    def leave(self, engine: Engine) -> None:
        """Stores the time from which the next daemon counts its downtime."""
        self._alive_at = engine.now
        engine.store.key_values.write("sight", {"alive_at": engine.now})

    def respond(self, engine: Engine, response: Response) -> None:
        incidents.respond(response)
        engine.apply(response)

    def role(self, engine: Engine, run: RunRecord) -> Role:
        return "holder"

    def downtime_at(self, engine: Engine, node: str | None) -> Downtime:
        return engine.downtime

    def source_errors(self, engine: Engine, run: RunRecord) -> list[dict[str, dict[str, str]]]:
        return [engine.source_errors]

    def is_gone(self, node: str | None) -> bool:
        return False

    def delivers_to(self, owner: str) -> bool:
        return True

    def describe(self) -> dict[str, Any]:
        return {}

    # There is no other node to hear from or to tell.
    def catch_up(self, engine: Engine) -> None: ...
    def after_load(self, engine: Engine) -> None: ...
    def after_commit(self, engine: Engine) -> None: ...
    def place(self, engine: Engine, run: RunRecord) -> None: ...
