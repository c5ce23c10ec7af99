"""How a placeholder is written. Probes take the run's values. Actions take those, and what is known of the failure."""

import re
from collections.abc import Callable, Mapping

# An action reads these wherever it may hold them. Any other is plain text in a script, a program's name or a host.
NAMES = ("run", "task", "state", "missing", "step", "workdir", "pid")
VALUES = ("run", "task", "date", "date:%Y%m%d", "branch", "label.NAME")

_DIRECTIVE = r"%-?[aAbBCdDeFfgGHIjmMpRSTuUVwWyYz%]"  # those that mean the same on every host
_FORMAT = rf"(?!\s)[^{{}}%\0]*(?:{_DIRECTIVE}[^{{}}%\0]*)+"
_VALUE = rf"run|task|branch|date|date:{_FORMAT}|label\.[\w./-]+"
VALUE = re.compile(rf"\{{(?:{_VALUE})\}}")
_PLACEHOLDER = re.compile(rf"\{{\{{(\w+|{_VALUE})\}}\}}|(?<!\$)\{{([A-Za-z_]\w*|{_VALUE})\}}")
_URL = re.compile(r"([^/]*//[^/?#]*)([^?]*)(.*)", re.DOTALL)


def is_value(name: str) -> bool:
    return VALUE.fullmatch(f"{{{name}}}") is not None


def names_in(text: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(text) if name]


def check(text: str) -> str:
    """For an action's text, in which a word in braces is always meant as a placeholder."""
    for name in names_in(text):
        if name not in NAMES and not is_value(name):
            fix = f"use one of {', '.join(dict.fromkeys(NAMES + VALUES))}, or {{{{{name}}}}} for the text itself"
            raise ValueError(f"{{{name}}} is not a placeholder: {fix}")
    return text


def replace(text: str, value_of: Callable[[str], str | None], *, escapes: bool) -> str:
    """In one pass, so a value that looks like a placeholder stays as it is. So does a name whose value is None.

    With `escapes`, `{{word}}` stands for `{word}`. Otherwise it stays too.
    """

    def one(found: re.Match[str]) -> str:
        escaped, name = found.groups()
        if escaped:
            return f"{{{escaped}}}" if escapes and re.fullmatch(r"\w+", escaped) else found[0]
        value = value_of(name)
        return found[0] if value is None else value

    return _PLACEHOLDER.sub(one, text)


def fill(text: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    return replace(text, lambda name: quote(values[name]) if name in values else None, escapes=True)


def split_url(url: str) -> tuple[str, str, str]:
    """All up to the end of the host and port, the path, and the query."""
    parts = _URL.fullmatch(url)
    return (parts[1], parts[2], parts[3]) if parts else (url, "", "")
