"""The open runs and the operators' switches: the committed state, held in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from watchd.adapter import Adapter, RunFacts
from watchd.config.load import Config
from watchd.engine.status_order import StatusOrder
from watchd.recovery.response import MessagePath
from watchd.runs.incident import ActionKind
from watchd.runs.record import RunRecord
from watchd.store.database import Store
from watchd.tasks.recovery import FAILING


@dataclass(frozen=True)
class Silence:
    id: str
    task: str | None
    run: str | None
    until: float
    reason: str
    by: str


@dataclass(frozen=True)
class Pause:
    at: float
    reason: str | None
    by: str


class OpenRuns:
    """It is the `World` of `watchd.recovery`."""

    def __init__(
        self, config: Config, store: Store, adapters: Mapping[str, Adapter], runs: Iterable[RunRecord]
    ) -> None:
        self._config, self._store, self._adapters = config, store, adapters
        self.hasher, self.secrets = config.hasher(store.key), config.secrets
        self.runs = {run.id: run for run in runs}
        self.failing: set[str] = set()
        self.in_incident: set[str] = set()
        self.status_order, self._last_failure_at = StatusOrder(), 0.0
        for run in self.runs.values():
            config.catalog.assign(run)
            self.count(run)
        self.read_switches()

    def read_switches(self) -> None:
        self.silences = {name: Silence(**data) for name, data in self._store.key_values.read("silences").items()}
        paused = self._store.key_values.read("switches").get("pause")
        self.pause = Pause(**paused) if paused else None

    def count(self, run: RunRecord) -> None:
        """Keeps the brake's count and the status page's order in step with an open run's verdict and incident."""
        self.status_order.put(run)
        (self.in_incident.add if run.incident else self.in_incident.discard)(run.id)
        if run.verdict and run.verdict.state in FAILING:
            if run.id not in self.failing:
                self._last_failure_at = max(self._last_failure_at, run.verdict_at)
            self.failing.add(run.id)
        else:
            self.failing.discard(run.id)

    def drop(self, name: str) -> None:
        self.runs.pop(name, None)
        self.status_order.remove(name)
        self.failing.discard(name)
        self.in_incident.discard(name)

    def set_pause(self, pause: Pause | None) -> None:
        self.pause = pause
        self._store.key_values.write("switches", {"pause": pause and asdict(pause)})

    def set_silence(self, name: str, silence: Silence | None) -> None:
        self.silences.pop(name, None)
        if silence:
            self.silences[name] = silence
        self._store.key_values.write("silences", {name: silence and asdict(silence)})

    def has_owner(self, name: str) -> bool:
        return name in self._config.settings.owners

    def is_paused(self) -> bool:
        return self.pause is not None

    def is_silenced(self, run: RunRecord, now: float) -> bool:
        return any(
            now < each.until and each.task in (None, run.task) and each.run in (None, run.id)
            for each in self.silences.values()
        )

    def is_braked(self) -> bool:
        brake = self._config.settings.brake
        return len(self.failing) >= brake.runs and len(self.failing) > brake.share * len(self.runs)

    def could_brake(self) -> bool:
        return len(self.runs) >= self._config.settings.brake.runs

    def last_failure_at(self) -> float:
        return self._last_failure_at

    def actions_since(self, task: str | None, since: float) -> int:
        return self._store.incidents.actions_since(task, since)

    def route(self, run: RunRecord, kind: ActionKind | str) -> MessagePath | None:
        adapter = self._adapters.get(run.identity.runtime)
        return adapter.route(_facts_of(run), kind) if adapter and not run.gone else None

    def resume_command(self, run: RunRecord, text: str, budget_usd: float) -> list[str] | None:
        adapter = self._adapters.get(run.identity.runtime)
        return adapter.resume_command(_facts_of(run), text, budget_usd) if adapter and run.identity.local else None


def _facts_of(run: RunRecord) -> RunFacts:
    return RunFacts(
        id=run.id,
        route=run.identity.route,
        interactive=run.identity.interactive,
        stopped=run.stopped,
        idle=run.waits.idle,
        ended=run.ended is not None,
        followed=run.identity.followed,
        runtime_down=run.liveness.runtime_down,
        cost_usd=run.cost.turn_usd,
    )
