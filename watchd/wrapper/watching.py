"""Runs the command, reports its start and its end, and holds it to its cap."""

import os
import signal
import socket
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from watchd.adapter import HookAdapter, adapter_classes
from watchd.adapter.launching import Launch, prepare
from watchd.events import CAP_REACHED
from watchd.units import span
from watchd.wrapper.account import say
from watchd.wrapper.child import Child
from watchd.wrapper.job import Job
from watchd.wrapper.judge import Judge

_ASK_EVERY_S = 1


@dataclass(frozen=True)
class Ending:
    status: int  # negative for a signal
    capped: bool = False
    stopped_by: int | None = None  # a signal to `watchd run`, under --verify

    @property
    def event(self) -> dict[str, Any]:
        if self.capped:
            return {"status": "error", "reason": CAP_REACHED}
        cancelled = self.stopped_by or self.status in (-signal.SIGINT, 128 + signal.SIGINT)
        reason = f"exit {self.status}" if self.status >= 0 else f"signal {-self.status}"
        return {"status": "cancelled" if cancelled else "error" if self.status else "ok", "reason": reason}


def watch(job: Job, judge: Judge, folder: Path | None = None, *, apart: bool = False, hold_s: float = 60) -> Ending:
    """The caller reports the end. The other arguments are those of `Launch`."""
    launch = Launch(list(job.command), dict(os.environ), judge.endpoint, job.run, job.task, folder, apart, hold_s)
    prepare(launch)
    for note in launch.notes:
        say(note)
    judge.reporter.send("start", **job.description())
    if folder:  # an agent's first hook must not be the one to describe the run
        judge.reporter.drain(2)
    try:
        child = Child(launch.command, launch.env, job.mark, _is_shared)
    except OSError as error:
        say(f"{job.command[0]}: {error.strerror}")
        return Ending(127 if isinstance(error, FileNotFoundError) else 126)
    with child.passing_signals_on():
        judge.reporter.send("start", pid=child.pid, host=socket.gethostname())  # it may outlive this process
        status = _wait_within_cap(child, judge, job.cap_s) if job.cap_s else child.wait()
        if status is None:
            say(f"the run has reached its cap of {span(job.cap_s or 0)}, and is being stopped")
            judge.end(Ending(0, capped=True).event)  # first, so that its death is not taken for a failure
            return Ending(child.stop(), capped=True)
    if stopped_by := child.stopped_by if job.verify else None:
        child.end_family()
    return Ending(status, stopped_by=stopped_by)


def _is_shared(command: list[str]) -> bool:
    return any(each._is_shared_server(command) for each in _hook_adapters())


@cache  # it is asked about each of the command's processes, before a signal is passed on
def _hook_adapters() -> list[type[HookAdapter]]:
    return [each for each in adapter_classes().values() if issubclass(each, HookAdapter)]


def _wait_within_cap(child: Child, judge: Judge, cap_s: float) -> int | None:
    """None once the cap is reached. Time spent waiting for a person does not count."""
    while cap_s > 0:
        began = time.monotonic()
        if (status := child.wait(min(cap_s, _ASK_EVERY_S))) is not None:
            return status
        if not ((verdict := judge.status()) and verdict.waits_for_person):
            cap_s -= time.monotonic() - began
    return child.wait(0)
