"""Puts a run's values into a probe or an action. Each stays text: it is no pattern, option, code or way out."""

import glob
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from watchd.tasks import placeholders
from watchd.tasks.scripts import scripts_in
from watchd.tasks.values import value_of, variables

Definition = TypeVar("Definition", bound=BaseModel)
_Use = Callable[[str, str], str]  # is given a placeholder's name and its value

# No part of a value is dots alone, and it has no slash at either end. So no two texts can be joined into `..` either.
_LEAVES = re.compile(r"\A[/~]|/\Z|(?:\A|/)\.\.?(?:/|\Z)")
_BRACKETS = re.compile(r"\[!?\]?[^\]]*\]?")
_READS = re.compile(r"\$(\{)?(WATCHD_(?:BRANCH|LABEL_\w+))(?(1)\}|\b)")  # but not `${NAME:-default}`


class UnusableValueError(Exception):
    """A value is missing, or would not stay text. `code` is the reason for refusing an action."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class FilledName(str):
    """A file's name with the values in it."""

    __slots__ = ("pattern",)
    pattern: str  # the same for `glob`, to which only what the config wrote is a pattern


@dataclass(frozen=True)
class Filler:
    values: Mapping[str, str]
    env: Mapping[str, str] = field(default_factory=dict)  # the task's own
    for_action: bool = False

    def probe(self, definition: Definition) -> Definition:
        """A filled copy of a predicate or another probe. Milestones are left until each is checked."""
        ways: dict[str, Callable[..., object]] = {"contains": self.text, "http": self.url}
        ways |= {"file": self._file, "junit": self._file, "command": self.command, "judge": self.command}
        return definition.model_copy(update={key: ways[key](it) for key, it in definition if key in ways and it})

    def text(self, template: str) -> str:
        return self._fill(template, lambda _, value: value)

    def url(self, template: str) -> str:
        def in_path(name: str, value: str) -> str:
            # Many servers decode a path before they resolve its dots, so encoding is not enough.
            return _encoded(name, value if self._is_the_actions(name) else _inside(name, value))

        host, path, query = placeholders.split_url(template)
        return self._code(host) + self._fill(path, in_path) + self._fill(query, _encoded)

    def command(self, templates: Sequence[str]) -> list[str]:
        code, arguments = {0, *scripts_in(templates)}, []
        for index, template in enumerate(templates):
            argument = self._code(template) if index in code else self._fill(template, _inside)
            if "--" not in templates[:index] and self._is_made_an_option(template, argument):
                raise UnusableValueError("unsafe_argument", f"{template} would be {argument}, which reads as an option")
            arguments.append(argument)
        given = variables(self.values) | dict(self.env)
        for _, name in (found for index in sorted(code) for found in _READS.findall(templates[index])):
            if name not in given:
                raise UnusableValueError("no_value", f"the run has no value for ${name}")
        return arguments

    def _is_made_an_option(self, template: str, argument: str) -> bool:
        if not template.startswith("-"):
            return argument.startswith("-")
        after_dashes = placeholders.VALUE.match(template.lstrip("-"))
        return bool(after_dashes and argument != template and not self._is_the_actions(after_dashes[0][1:-1]))

    def _file(self, template: str) -> FilledName:
        name = FilledName(self._fill(template, _inside))
        # Between the config's own brackets, a value would be a set of characters.
        safe = _BRACKETS.sub(lambda it: it[0].replace("[", "[[]") if self.text(it[0]) != it[0] else it[0], template)
        name.pattern = self._fill(safe, lambda _, value: glob.escape(value))
        return name

    def _code(self, template: str) -> str:
        """Where no value of the run may go. An action's own placeholders are refused in a shell when it is loaded."""
        return placeholders.replace(
            template, lambda name: self._value(name) if self._is_the_actions(name) else None, escapes=self.for_action
        )

    def _fill(self, template: str, use: _Use) -> str:
        def used(name: str) -> str | None:
            known = self._is_the_actions(name) or placeholders.is_value(name)
            return use(name, self._value(name)) if known else None

        return placeholders.replace(template, used, escapes=self.for_action)

    def _is_the_actions(self, name: str) -> bool:
        return self.for_action and name in placeholders.NAMES

    def _value(self, name: str) -> str:
        value = self.values.get(name) if self._is_the_actions(name) else value_of(name, self.values)
        if value is not None:
            return value
        why = ": watchd hid it, as it looks private or is not plain text" if self.values.get(name) else ""
        code = f"no_{name}" if name in ("pid", "workdir") else "no_value"
        raise UnusableValueError(code, f"the run has no value for {{{name}}}{why}")


def _inside(name: str, value: str) -> str:
    if placeholders.is_value(name) and _LEAVES.search(value):
        raise UnusableValueError("unsafe_argument", f"{{{name}}} is {value}, which could name another directory")
    return value


def _encoded(_: str, value: str) -> str:
    return quote(value, safe="").replace("..", "%2E%2E")
