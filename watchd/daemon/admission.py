"""What happens to every event on its way in: its text is scrubbed, and what it says of this host is looked up."""

import os
import socket
from collections.abc import Iterable, Mapping

from watchd.core.events import Event
from watchd.core.scrub import clean, printable
from watchd.probes import processes


def names_this_host(events: Iterable[Event]) -> bool:
    hosts = {event.host.lower() for event in events if event.host is not None}
    return not hosts or hosts <= {here := socket.gethostname().lower(), here.split(".")[0], "localhost"}


def admit(events: Iterable[Event], secrets: Mapping[str, str], *, local: bool) -> None:
    for event in events:
        clean(event, secrets)
        if event.workdir:
            resolve = os.path.realpath if local and event.workdir.startswith("/") else os.path.normpath
            event.workdir = printable(resolve(event.workdir))
        if local and event.kind == "start":
            event.host = event.host or socket.gethostname()
            if event.pid and event.born is None:
                event.born = processes.born(event.pid)
