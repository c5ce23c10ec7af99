"""Strict YAML. Every scalar stays text, for the schema to type, and every key remembers its line."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from watchd.errors import BadInputError

Location = tuple[str | int, ...]

MAX_BYTES = 4 * 1024 * 1024
_MAX_VALUES = 500_000
_MAX_DEPTH = 32
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
SHORTEST_SECRET = 6
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class ConfigError(BadInputError):
    """One line for each problem: the file, the line, the key and the fix."""


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)  # each value from the environment, and its `${NAME}`
    unset: dict[Location, str] = field(default_factory=dict)  # variables that the environment lacks

    def problem(self, location: Sequence[str | int], message: str) -> str:
        known = next(where for n in range(len(location), -1, -1) if (where := tuple(location[:n])) in self.lines)
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
        return f"{self.path}:{self.lines[known]}: {f'{key}: ' if key else ''}{message}"

    def require_variables(self, *under: str) -> None:
        """Raises for each unset variable, or only for those under the given top-level keys."""
        problems = [
            self.problem(where, f"the environment variable {name} is not set: set it, or write $${{{name}}} for text")
            for where, name in self.unset.items()
            if not under or where[0] in under
        ]
        if problems:
            raise ConfigError("\n".join(problems))


def read_document(path: Path, environ: Mapping[str, str] | None = None) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    document = Document(path, lines={(): 1})
    try:
        _refuse_traps(content, document)
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        mark, hint = error.problem_mark or error.context_mark, _syntax_hint(error, content)
        raise ConfigError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {hint}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path}: not UTF-8 text, or holds a control character: save it as UTF-8") from None
    document.data = root and _Builder(document, variables() if environ is None else environ).build(root, ())
    return document


def task_names(document: Document) -> list[str]:
    tasks = document.data.get("tasks") if isinstance(document.data, dict) else None
    return list(tasks) if isinstance(tasks, dict) else []


def variables() -> Mapping[str, str]:
    """The environment, and systemd's credentials by their names."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    try:
        credentials = list(Path(folder).iterdir()) if folder else []
        return {path.name: path.read_text(errors="replace").strip() for path in credentials} | dict(os.environ)
    except OSError as error:
        raise ConfigError(f"{error.filename}: the credential cannot be read: {error.strerror}") from None


def _syntax_hint(error: yaml.MarkedYAMLError, content: bytes) -> str:
    lines = content.splitlines()
    line = lines[error.problem_mark.line] if error.problem_mark and error.problem_mark.line < len(lines) else b""
    if "\N{NO-BREAK SPACE}".encode() in content:
        return f"{error.problem}: the file has no-break spaces, as pasted text may: make them plain spaces"
    if b"\t" in line:
        return "indent with spaces, not tabs"
    if re.search(rb": +[*@]", line):
        return f"{error.problem}: put quotes around a value that starts with * or @"
    if re.search(rb"[{#]|: .*: ", line):
        return f"{error.problem}: put quotes around a value that holds {{ }} : or #"
    return f"{error.problem}: check the indentation and quotes"


def _refuse_traps(content: bytes, document: Document) -> None:
    """Looks at the event stream, where a lone `!` still shows and depth cannot yet overflow a stack."""
    depth = 0
    for count, event in enumerate(yaml.parse(content, _Loader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        where = f"{document.path}:{event.start_mark.line + 1 if event.start_mark else 1}"
        if getattr(event, "tag", None):
            raise ConfigError(f"{where}: YAML reads a leading ! as a tag: put quotes around the value")
        if depth > _MAX_DEPTH:
            raise ConfigError(f"{where}: nested more than {_MAX_DEPTH} levels deep")
        if count > _MAX_VALUES:
            raise ConfigError(f"{where}: more than the limit of {_MAX_VALUES:,} keys and values")


class _Builder:
    def __init__(self, document: Document, environ: Mapping[str, str]) -> None:
        self._document, self._environ, self._values = document, environ, 0

    def build(self, node: yaml.Node, location: Location) -> Any:
        self._values += 1
        self._document.lines.setdefault(location, node.start_mark.line + 1)
        if self._values > _MAX_VALUES or len(location) > _MAX_DEPTH:
            message = "its aliases expand too far, or refer to themselves"
            raise ConfigError(self._document.problem(location[:1], message))
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location, 0)
        if node.tag == "tag:yaml.org,2002:null":
            return None
        return _VARIABLE.sub(lambda match: self._variable(match, location), node.value)

    def _mapping(self, node: yaml.MappingNode, location: Location, merges: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in sorted(node.value, key=lambda pair: pair[0].value == "<<"):
            where = f"{self._document.path}:{key.start_mark.line + 1}"
            self._values += 1
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{where}: a key must be plain text: put quotes around a value that starts with {{")
            if key.value in own:
                raise ConfigError(f"{where}: `{key.value}` is given twice: keep one")
            if key.value != "<<":
                self._document.lines.setdefault((*location, key.value), key.start_mark.line + 1)
                own[key.value] = self.build(value, (*location, key.value))
                continue
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode) or merges > _MAX_DEPTH or self._values > _MAX_VALUES:
                    raise ConfigError(f"{where}: << takes other mappings, and not without end")
                merged = self._mapping(source, location, merges + 1) | merged
        return merged | own

    def _variable(self, match: re.Match[str], location: Location) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if name not in self._environ:
            self._document.unset[location] = name
            return match[0]
        value = self._environ[name]
        if len(value) >= SHORTEST_SECRET:
            self._document.secrets[value] = match[0]
        return value
