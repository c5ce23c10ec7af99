"""Plays a policy's case through the real engine, on a throwaway database. No probe or action runs."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from watchd.config.cases import After, Case, Expect, ProbeAnswers, Probes, Send
from watchd.config.load import Config, Settings
from watchd.engine import ingest
from watchd.engine.effects import ProbeOrder
from watchd.engine.engine import Engine
from watchd.events import Event, Sender
from watchd.orders import Check, Pins, Reading
from watchd.privacy.hashing import Redactor
from watchd.recovery.response import Notice
from watchd.rules.policy import Policy
from watchd.runs.identity import Catalog
from watchd.store.database import Store
from watchd.units import span
from watchd.views import summary_of

_START = 1_767_225_600.0  # 1 January 2026, 00:00 UTC
_NAME = "case"  # of the run, its task, its owner and its policy
_MISSING = {"pass": None, "fail": "the outcome is missing", "error": "the check cannot run"}


def rehearse(case: Case, policy: Policy) -> list[str]:
    """How the case went differently from what it expects."""
    task = case.task.but(owner=_NAME, policy=_NAME, match=None, schedule=None, mode="notify")
    config = Config(Path(), Settings(version=1), Catalog({_NAME: task}, task, {_NAME: policy}), {}, {})
    with tempfile.TemporaryDirectory() as folder, closing(Store(f"sqlite:///{folder}/case.db")) as store:
        return _Rehearsal(config, store).play(case)


class _Rehearsal(Engine):
    """Its clock jumps from one wake-up to the next, and its notices stay in a list."""

    def __init__(self, config: Config, store: Store) -> None:
        super().__init__(config, store, {})
        self.now = _START
        self._told: list[str] = []
        self._findings, self._hasher, self._sent = ProbeAnswers(), Redactor(store.key), 0

    def post(self, notice: Notice) -> None:
        self._told.append(notice.type)

    def note_alive(self) -> None:
        """Nothing restarts."""

    def _detect_clock_gap(self) -> None:
        """A jump is not blind time."""

    def play(self, case: Case) -> list[str]:
        faults = []
        for number, step in enumerate(case.timeline, 1):
            if isinstance(step, Send):
                self._send(step)
            elif isinstance(step, After):
                self._pass(step.after)
            elif isinstance(step, Probes):
                self._findings = self._findings.model_copy(update=step.probes.model_dump(exclude_unset=True))
                self._do(self._look_at_processes)
            elif fault := self._compare(step):
                faults.append(f"step {number}, at {span(self.now - _START)}: {fault}")
        if case.notices is not None and case.notices != self._told:
            faults.append(f"expected the notices {_listed(case.notices)}, got {_listed(self._told)}")
        return faults

    def _do(self, job: Callable[[Engine], Any]) -> Any:
        (result,), effects = self.transact(self.now, [job])
        for order in effects.probes:
            self._do(partial(ingest.take_probe, order=order, result=self._answer(order)))
        return result

    def _pass(self, seconds: float) -> None:
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, max(self.now, self.wake_at))
            self._do(Engine.tick)

    def _send(self, step: Send) -> None:
        fields = step.model_dump(exclude={"send", "every", "times", "args", "result", "due"})
        for _ in range(step.times):
            self._pass(step.every or 0)
            self._sent += 1
            args, result = (text and text.replace("{n}", str(self._sent)) for text in (step.args, step.result))
            event = Event(run=_NAME, task=_NAME, kind=step.send, due_in=step.due, born=0, **fields)
            event.args, event.result = self._hasher.args(args), self._hasher.result(result)
            self._do(partial(ingest.ingest, events=[event], sender=Sender(_NAME, "1", local=True)))

    def _look_at_processes(self, engine: Engine) -> None:
        watched = ingest.watched_processes(engine)
        ingest.take_processes(engine, {(run, pid): self._findings.process for run, pid, _ in watched})

    def _answer(self, order: ProbeOrder) -> Reading | Check | Pins:
        found, task = self._findings, order.task
        if order.probe == "outcome":
            return Check(order.at, order.stops, task.outcome_version, found.outcome, _MISSING[found.outcome])
        if order.probe == "pins":
            return Pins(task.outcome_version, {})
        if order.probe == "reachable":
            return Reading(order.at, float(found.reachable))
        if found.progress == "error":
            return Reading(order.at, error="the probe cannot run", version=task.progress_version)
        return Reading(order.at, found.progress, version=task.progress_version)

    def _compare(self, step: Expect) -> str | None:
        self._do(Engine.mark_all)
        run = self._do(lambda engine: engine.find(_NAME))
        if run is None:
            return "there is no run yet: `send` an event first"
        verdict = run.verdict
        if step.expect != verdict.state or step.reason not in (None, *verdict.reasons):
            wanted = step.expect + (f" ({step.reason})" if step.reason else "")
            return f"expected {wanted}, got {verdict.state} ({verdict.reasons[0]}): {summary_of(run)}"
        if step.alerts is not None and set(step.alerts) != set(verdict.alerts):
            return f"expected the alerts {_listed(step.alerts)}, got {_listed(verdict.alerts)}"
        return None


def _listed(names: list[str]) -> str:
    return f"[{', '.join(names)}]"
