"""Plays a policy's case through the real engine, on a throwaway database. No probe or action runs."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from watchd.cluster.single import Single
from watchd.config.cases import After, Case, Expect, ProbeAnswers, Probes, Send
from watchd.config.load import Config, Settings
from watchd.engine import ingest
from watchd.engine.engine import Engine
from watchd.events import Event, Sender
from watchd.orders import Evidence, LookResult, ProbeOrder, ProbeResult, Result
from watchd.rules.policy import Policy
from watchd.runs.identity import Catalog
from watchd.store.database import Store
from watchd.tasks.task import service_id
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
        return _Player(Engine(config, store, {}, Single(real_time=False))).play(case)


class _Player:
    """It stands in for the worker, and its clock jumps from one wake-up to the next."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._now, self._answers, self._sent = engine, _START, ProbeAnswers(), 0
        self._told: list[str] = []
        self._do(Engine.tick)

    def play(self, case: Case) -> list[str]:
        faults = []
        for number, step in enumerate(case.timeline, 1):
            if isinstance(step, Send):
                self._send(step)
            elif isinstance(step, After):
                self._pass(step.after)
            elif isinstance(step, Probes):
                self._answers = self._answers.model_copy(update=step.probes.model_dump(exclude_unset=True))
                watched = self._engine.read(ingest.look_order).processes
                self._report(LookResult([], [(run, pid, self._answers.process) for run, pid, _ in watched]))
            elif fault := self._compare(step):
                faults.append(f"step {number}, at {span(self._now - _START)}: {fault}")
        if case.notices is not None and case.notices != self._told:
            faults.append(f"expected the notices {_listed(case.notices)}, got {_listed(self._told)}")
        return faults

    def _do(self, job: Callable[[Engine], Any]) -> None:
        _, effects = self._engine.transact(self._now, [job])
        self._told += [notice.type for notice in effects.notices if notice.type != "digest"]
        for order in effects.orders:
            if isinstance(order, ProbeOrder):
                self._report(self._answer(order))

    def _report(self, result: Result) -> None:
        self._do(partial(ingest.take, result=result))

    def _pass(self, seconds: float) -> None:
        end = self._now + seconds
        while self._now < end:
            due = self._engine.read(lambda engine: engine.store.run_rows.first_due())
            self._now = max(self._now, min(end, due or end))
            self._do(Engine.tick)

    def _send(self, step: Send) -> None:
        fields = step.model_dump(exclude={"send", "every", "times", "args", "result", "due"})
        for _ in range(step.times):
            self._pass(step.every or 0)
            self._sent += 1
            args, result = (text and text.replace("{n}", str(self._sent)) for text in (step.args, step.result))
            event = Event(run=_NAME, task=_NAME, kind=step.send, due_in=step.due, born=0, **fields)
            if self._engine.catalog.services:  # as for a native event
                event.new_turn, event.leaves = "if_stopped", step.send == "end"
            event.args, event.result = self._engine.world.hasher.args(args), self._engine.world.hasher.result(result)
            self._report(Evidence(Sender(_NAME, "1", local=True), [event]))

    def _answer(self, order: ProbeOrder) -> ProbeResult:
        found = self._answers
        if order.probe == "outcome":
            return order.answer(found.outcome, _MISSING[found.outcome])
        if order.probe == "progress" and found.progress == "error":
            return order.answer(None, "the probe cannot run")
        return order.answer(found.progress if order.probe == "progress" else float(found.reachable))

    def _compare(self, step: Expect) -> str | None:
        self._do(Engine.mark_all)
        run = self._engine.read(lambda engine: engine.find(service_id(_NAME) if step.of == "service" else _NAME))
        if run is None or run.verdict is None:
            key = ", and give the task `always_on: true`" if step.of == "service" else ""
            return f"there is no {step.of} yet: `send` an event first{key}"
        verdict = run.verdict
        if step.expect != verdict.state or step.reason not in (None, *verdict.reasons):
            wanted = step.expect + (f" ({step.reason})" if step.reason else "")
            return f"expected {wanted}, got {verdict.state} ({verdict.reasons[0]}): {summary_of(run)}"
        if step.alerts is not None and set(step.alerts) != set(verdict.alerts):
            return f"expected the alerts {_listed(step.alerts)}, got {_listed(verdict.alerts)}"
        return None


def _listed(names: list[str]) -> str:
    return f"[{', '.join(names)}]"
