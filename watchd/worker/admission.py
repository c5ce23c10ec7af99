"""What happens to every event on its way in: its text is scrubbed, and what it says of this host is looked up."""

import contextlib
import os
import socket
from collections.abc import Iterable
from functools import cache

from watchd.events import Event
from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import printable
from watchd.system import paths, processes
from watchd.system.branch import branch_of
from watchd.system.threads import HungError


def names_a_path(event: Event) -> bool:
    return event.workdir is not None and event.workdir.startswith("/")


def admit(events: Iterable[Event], hasher: Redactor, *, local: bool) -> None:
    """It blocks if a local event `names_a_path`: briefly, and only once, where that does not answer."""
    resolve, branch_in = cache(paths.resolve), cache(_branch_in)
    for event in events:
        hasher.clean(event)
        if event.workdir and local and names_a_path(event):
            workdir, answers = resolve(event.workdir)
            event.workdir = printable(workdir)
            if answers and event.kind in ("start", "worktree") and not event.branch:
                event.branch = (branch := branch_in(event.workdir)) and hasher.name(branch)
        elif event.workdir:
            event.workdir = printable(os.path.normpath(event.workdir))
        if local and event.kind == "start":
            _identify(event)


def _branch_in(directory: str) -> str | None:
    with contextlib.suppress(HungError):  # a probe will read it
        return paths.call_blocking(directory, lambda: branch_of(directory), "branch")
    return None


def _identify(start: Event) -> None:
    start.host = start.host or socket.gethostname()
    if start.pid and start.born is None:
        start.born = processes.born(start.pid)
        named_at = start.at or start.written_by
        if start.born and named_at and processes.is_born_after(start.born, named_at):
            start.pid = start.born = None  # a stranger has the pid now
