"""Runs the command, reports its start and its end, and holds it to its cap."""

import os
import signal
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from watchd.adapter.launching import Launch, prepare
from watchd.events import CAP_REACHED
from watchd.wrapper.account import say
from watchd.wrapper.capping import Caps
from watchd.wrapper.child import Child
from watchd.wrapper.job import Job
from watchd.wrapper.judge import Judge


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
    judge.reporter.drain(2)  # an agent's first hook must not be the one to describe the run
    if (caps := Caps(job, judge)).refuse_start():
        return Ending(0, capped=True)
    try:
        child = Child(launch.command, launch.env, job.mark)
    except OSError as error:
        say(f"{job.command[0]}: {error.strerror}")
        return Ending(127 if isinstance(error, FileNotFoundError) else 126)
    with child.passing_signals_on():
        judge.reporter.send("start", pid=child.pid, host=socket.gethostname())  # it may outlive this process
        if (status := caps.wait(child)) is None:
            judge.end(Ending(0, capped=True).event)  # first, so that its death is not taken for a failure
            return Ending(child.stop(), capped=True)
    if stopped_by := child.stopped_by if job.verify else None:
        child.end_family()
    return Ending(status, caps.have_ended_it(), stopped_by)
