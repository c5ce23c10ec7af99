"""What happens to every event on its way in: its text is scrubbed, and what it says of this host is looked up."""

import os
import socket
from collections.abc import Collection, Iterable, Sequence

import structlog

from watchd.events import MAX_RUNS, Event
from watchd.privacy.hashing import Redactor
from watchd.privacy.sanitize import clean
from watchd.privacy.scrub import printable
from watchd.system import processes

log = structlog.get_logger()


def names_this_host(events: Iterable[Event]) -> bool:
    hosts = {event.host.lower() for event in events if event.host is not None}
    return not hosts or hosts <= {here := socket.gethostname().lower(), here.split(".")[0], "localhost"}


def admit(events: Iterable[Event], hasher: Redactor, *, local: bool) -> None:
    for event in events:
        clean(event, hasher)
        if event.workdir:
            resolve = os.path.realpath if local and event.workdir.startswith("/") else os.path.normpath
            event.workdir = printable(resolve(event.workdir))
        if local and event.kind == "start":
            event.host = event.host or socket.gethostname()
            if event.pid and event.born is None:
                event.born = processes.born(event.pid)


def with_room(events: Sequence[Event], open_runs: Collection[str]) -> Sequence[Event]:
    """Without the events of runs that would pass the limit. Those that are open go on being watched."""
    room = max(0, MAX_RUNS - len(open_runs))
    if len(events) <= room:
        return events
    refused = set([run for run in dict.fromkeys(event.run for event in events) if run not in open_runs][room:])
    if refused:
        log.error("too_many_open_runs", limit=MAX_RUNS, refused=len(refused))
    return [event for event in events if event.run not in refused]
