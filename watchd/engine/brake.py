"""The brake: when many runs fail together, the cause is likely an outage, and no action will help."""

from dataclasses import asdict, dataclass, replace

from watchd.engine.open_runs import OpenRuns
from watchd.rules.window import UNDER_WAY
from watchd.runs.record import RunRecord
from watchd.runs.service import died_with_its_service, has_crashed
from watchd.store.key_values import KeyValues
from watchd.tasks.recovery import Brake as Settings

SCOPE = "brake"
# Agents that stop too early say nothing of an outage that fails others, so each group holds only its own actions.
_GROUPS = {"false_success": ("false_success",), "failed": ("failed", "stuck", "unreachable")}
_LIVE = (*UNDER_WAY, "stuck")
_OVER = ("failed", "unreachable", "false_success", "uncertain", "complete", "ended")


@dataclass(frozen=True)
class Outage:
    since: float  # its first failure
    live: int  # how many runs were live at or since then, when the brake came on
    lapsed: int = 0  # how many of its failures have expired or been superseded
    faded_at: float | None = None  # when the brake lifted, if that was only because the failures grew old


def _group_of(cause: str) -> str:
    return "false_success" if cause == "false_success" else "failed"


class Brake:
    def __init__(self, settings: Settings, open_runs: OpenRuns, key_values: KeyValues) -> None:
        self._settings, self._open, self._key_values = settings, open_runs, key_values
        self.read()

    def read(self) -> None:
        """Each group's outage that holds actions is stored under its name, and the last that faded under another."""
        self._outages = {name: Outage(**data) for name, data in self._key_values.read(SCOPE).items()}

    @property
    def is_on(self) -> bool:
        return any(group in self._outages for group in _GROUPS)

    def holds(self, cause: str) -> bool:
        return _group_of(cause) in self._outages

    def has_outlasted(self, cause: str, failed_at: float) -> bool:
        """Whether the failure is older than the end of an outage from which the runs never recovered."""
        outage = self._outages.get(f"faded {_group_of(cause)}")
        return outage is not None and failed_at < (outage.faded_at or 0)

    def update(self, now: float) -> tuple[bool, dict[tuple[str, ...], list[RunRecord]]]:
        """Whether it has lifted for a group, and the failed runs by the states of each for which it has come on."""
        lifted, came_on = False, {}
        for group, states in _GROUPS.items():
            outage, recent = self._outages.get(group), now - self._settings.within
            if outage and self._is_enough(self._open.count(states, max(recent, outage.since)), outage.live):
                continue
            if found := self._find(states, recent):
                if not outage:
                    self._set(group, found[0])
                    came_on[states] = found[1]
            elif outage:
                if self._is_enough(self._open.count(states, outage.since) + outage.lapsed, outage.live):
                    self._set(f"faded {group}", replace(outage, faded_at=now))
                self._set(group, None)
                lifted = True
        return lifted, came_on

    def note_lapse(self, run: RunRecord) -> None:
        for group, states in _GROUPS.items():
            outage = self._outages.get(group)
            if outage and run.verdict and run.verdict.state in states and run.verdict_at >= outage.since:
                self._set(group, replace(outage, lapsed=outage.lapsed + 1))

    def rewind(self, seconds: float) -> None:
        for name, it in list(self._outages.items()):
            self._set(name, replace(it, since=it.since - seconds, faded_at=it.faded_at and it.faded_at - seconds))

    def _find(self, states: tuple[str, ...], recent: float) -> tuple[Outage, list[RunRecord]] | None:
        """The outage may begin with any recent failure, so that a stray one does not bring in all the runs since."""
        live = self._open.count(_LIVE)
        if not self._is_enough(self._open.count(states, recent), live):
            return None
        failed = [run for run in self._open.entered(states, recent) if _lag_of(run) < self._settings.within]
        failed = [run for run in failed if not run.is_capped]  # watchd's own doing shows no outage
        failed = [run for run in failed if not (died_with_its_service(run) or has_crashed(run))]  # it counts once
        failed.sort(key=lambda run: run.verdict_at)
        for first, run in enumerate(failed):
            all_runs = live + self._open.count(_OVER, run.verdict_at)
            if self._is_enough(len(failed) - first, all_runs):
                return Outage(run.verdict_at, all_runs), failed[first:]
        return None

    def _is_enough(self, failed: int, live: int) -> bool:
        return failed >= self._settings.runs and failed > self._settings.share * live

    def _set(self, name: str, outage: Outage | None) -> None:
        self._outages.pop(name, None)
        if outage:
            self._outages[name] = outage
        self._key_values.write(SCOPE, {name: outage and asdict(outage)})


def _lag_of(run: RunRecord) -> float:
    """A failure that is read from an old file is no new one."""
    return run.turn.stop.lag_s if run.turn.stop else 0
