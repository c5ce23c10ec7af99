"""Makes an event fit to keep, whatever its adapter let through."""

from watchd.events import Event
from watchd.privacy.hashing import Redactor
from watchd.privacy.scrub import printable


def clean(event: Event, hasher: Redactor) -> None:
    """Cleaning twice changes nothing more. `id` and `origin` are left, as only their hashes are stored."""
    name, text = hasher.name, hasher.text
    event.run = name(event.run)
    for field in ("task", "retry_of", "host", "call", "series"):
        if value := getattr(event, field):
            setattr(event, field, name(value))
    for field in ("reason", "owner", "name", "model", "key", "evidence"):
        if value := getattr(event, field):
            setattr(event, field, text(value))
    if event.workdir:
        event.workdir = printable(event.workdir[:4096])
    if event.labels:
        event.labels = {name(key): name(value) for key, value in event.labels.items()}
    for stage in event.stages or ():
        stage.name, stage.reasons = text(stage.name), [text(reason) for reason in stage.reasons[:32]]
    if event.route:
        event.route = {key: printable(value) for key, value in event.route.items()}
