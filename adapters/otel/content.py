"""Turns a tool's arguments and result into hashes that are equal when the step is the same."""

from typing import Any

from watchd.adapter import Redactor
from watchd.adapter.jsonlines import BadJsonError, loads
from watchd.adapter.toolkit import as_text

_PLACEHOLDERS = ("[REDACTED", "__REDACTED__")


def parsed(value: Any, path: tuple[str, ...] = ()) -> Any:
    """JSON text as its value, so that spacing does not count. None if nothing lies at `path`."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            value = loads(value)
        except BadJsonError:
            return None if path else value
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def fingerprints(hasher: Redactor, args: object, result: object) -> tuple[str | None, str | None]:
    """A placeholder makes different calls look alike. So does a result, such as "ok", without its arguments."""
    try:
        if (shown := _shown(args)) is None:
            return None, None
        return hasher.args(shown), hasher.result(_shown(result))
    except RecursionError:
        return None, None


def _shown(value: object) -> str | None:
    if value is None:
        return None
    text = as_text(value)
    return None if any(each in text for each in _PLACEHOLDERS) else text
