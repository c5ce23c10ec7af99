"""`{name}` in an action's text. `{{name}}` stands for the braces themselves."""

import re
from collections.abc import Callable, Mapping

NAMES = ("run", "task", "state", "missing", "step", "workdir", "pid")
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")


def names_in(text: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(text) if name]


def check(text: str) -> str:
    for name in names_in(text):
        if name not in NAMES:
            fix = f"use one of {', '.join(NAMES)}, or {{{{{name}}}}} for the text itself"
            raise ValueError(f"{{{name}}} is not a placeholder: {fix}")
    return text


def fill(text: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """In one pass, so a value that looks like a placeholder stays as it is."""
    return _PLACEHOLDER.sub(lambda it: quote(values.get(it[2], it[0])) if it[2] else f"{{{it[1]}}}", text)
