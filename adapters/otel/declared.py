"""The `watchd.*` attributes, with which an agent says what its telemetry cannot show."""

from watchd.adapter import Event, Redactor

from ..native.schema import BadEventError, to_event
from .records import Attributes, Export, Span, name

RUN, TASK, RETRY_OF, CLAIM = "watchd.run.id", "watchd.task", "watchd.retry_of", "watchd.claim"
_RESUME, _PROGRESS, _WAIT = "watchd.resume", "watchd.progress", "watchd.wait"
_OF_A_WAIT = {detail: f"{_WAIT}.{detail}" for detail in ("dependency", "owner", "due")}
FACTS = frozenset((_RESUME, _PROGRESS, _WAIT, CLAIM))
KEYS = frozenset((RUN, TASK, RETRY_OF, *FACTS, *_OF_A_WAIT.values()))


def setting(span: Span, key: str) -> str | None:
    value = span.attributes.get(key) or span.resource.get(key)
    return None if value is None else name(value)


def ends_its_run(span: Span) -> bool:
    return str(span.attributes.get(CLAIM, span.resource.get(CLAIM))).lower() != "false"


def facts(attributes: Attributes) -> list[dict[str, object]]:
    """As the fields of native events, which then have the same meanings and the same checks."""
    found: list[dict[str, object]] = []
    if str(attributes.get(_RESUME)).lower() == "true":
        found.append({"kind": "resume"})
    if _PROGRESS in attributes:
        found.append({"kind": "progress", "value": attributes[_PROGRESS]})
    if attributes.get(_WAIT):
        details = {detail: attributes.get(key) for detail, key in _OF_A_WAIT.items()}
        found.append({"kind": "wait", "reason": attributes[_WAIT], **details})
    if str(attributes.get(CLAIM)).lower() == "true":
        found.append({"kind": "claim"})
    return found


def events(attributes: Attributes, run: str, hasher: Redactor, export: Export) -> list[Event]:
    made = []
    for fields in facts(attributes):
        try:
            made.append(to_event({"run": "-", **fields}, hasher))
        except BadEventError:
            export.ignored += 1
            if fields["kind"] == "wait":  # a slip in its due time must not get a waiting agent disturbed
                made.append(Event(run=run, kind="wait"))
    for event in made:
        event.run = run
    return made
