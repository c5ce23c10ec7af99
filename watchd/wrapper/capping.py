"""Holds the command to its caps. The judge counts dollars and a task's cap; `--cap-time` must hold without one."""

import time
from math import inf

from watchd.units import span
from watchd.wire import RunStatus
from watchd.wrapper.account import say
from watchd.wrapper.child import Child
from watchd.wrapper.job import Job
from watchd.wrapper.judge import Judge

_ASK_EVERY_S = 0.5
_UNCAPPED_EVERY_S = 5  # a reload may give its task a cap
_SILENT_S = 5


class Caps:
    def __init__(self, job: Job, judge: Judge) -> None:
        self._job, self._judge = job, judge
        self._status: RunStatus | None = None  # the latest answer
        self._heard_at = time.monotonic()
        self._said: set[str] = set()

    def refuse_start(self) -> bool:
        """A judge that is away holds up no job."""
        if refused := bool(self._judge.reporter.trouble is None and (status := self._ask()) and status.cap == "stop"):
            say("the command is not started")
        return refused

    def wait(self, child: Child) -> int | None:
        """Its exit status, or None once it must be stopped. Time spent waiting for a person does not count."""
        left_s = self._job.cap_s or inf
        while left_s > 0:
            began = time.monotonic()
            every_s = _ASK_EVERY_S if self._are_counted or self._job.cap_s else _UNCAPPED_EVERY_S
            if (exit_status := child.wait(min(left_s, every_s))) is not None:
                return exit_status
            if (status := self._ask()) and status.cap == "stop":
                say("the run is being stopped at its cap")
                return None
            if not (status and status.waits_for_person):
                left_s -= time.monotonic() - began
        if (exit_status := child.wait(0)) is None:
            say(f"the run has reached its cap of {span(self._job.cap_s or 0)}, and is being stopped")
        return exit_status

    def have_ended_it(self) -> bool:
        """For a command that has exited. An agent that a hook has halted exits 0."""
        status = self._ask() if self._are_counted else None
        if self._job.cap_usd and status and not status.cap_note:
            if model := status.unpriced_model:
                say(f"the model {model} has no price, so --cap-usd did not count its calls")
            elif not status.has_cost:
                say("the command reported no cost, so --cap-usd could not have stopped it")
        return bool(status and status.capped)

    @property
    def _are_counted(self) -> bool:
        return bool(self._job.cap_usd or (self._status and self._status.cap != "none"))

    def _ask(self) -> RunStatus | None:
        if status := self._judge.status():
            self._status, self._heard_at = status, time.monotonic()
            self._say_once(status.cap_note)
        elif self._are_counted and time.monotonic() - self._heard_at > _SILENT_S:
            self._say_once("the daemon does not answer. Until it does, only --cap-time can stop the run")
        return status

    def _say_once(self, text: str | None) -> None:
        if text and text not in self._said:
            self._said.add(text)
            say(text)
