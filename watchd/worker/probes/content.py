"""What a file, a reply or a command's output holds: text, a JSON value, a number."""

import json
import math
from dataclasses import dataclass
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from watchd.adapter import jsonlines
from watchd.privacy.scrub import scrub
from watchd.system.commands import CannotRunError
from watchd.tasks.probes import Content

MAX_BYTES = 32 * 2**20


class NotJsonError(CannotRunError):
    """For an outcome this is a failure: the promised JSON is not there."""


@dataclass(frozen=True)
class Body:
    """Read up to one byte past the limit, which shows that there was more."""

    data: bytes

    @property
    def text(self) -> str:
        return jsonlines.decode(self.data).replace("\r\n", "\n")

    def require_whole(self, name: str) -> None:
        if len(self.data) > MAX_BYTES:
            raise CannotRunError(f"{name} is larger than the limit of {MAX_BYTES // 2**20} MiB")

    def value(self, path: str, name: str) -> Any:
        self.require_whole(name)
        try:
            return jmespath.search(path, json.loads(self.text))
        except (JMESPathError, TypeError):  # its message would quote the content
            raise CannotRunError(f"`{path}` cannot be applied to what {name} holds") from None
        except (ValueError, RecursionError):
            raise NotJsonError(f"{name} is not valid JSON") from None

    def number(self, path: str | None, name: str) -> float:
        """The JSON value at `path`, or else the last line."""
        self.require_whole(name)
        found = self.value(path, name) if path else self.text.strip().rpartition("\n")[2]
        if (number := as_number(found)) is not None:
            return number
        if path:
            raise CannotRunError(f"`{path}` in {name} is {_shown(found)}, expected a number")
        raise CannotRunError(f"{name} must end with a line that is one number")


def mismatch(expected: Content, body: Body, name: str) -> str | None:
    """What was found beside what was expected. Text is never quoted: it is the agent's work."""
    if expected.contains and expected.contains not in body.text:
        body.require_whole(name)
        return f'{name} does not contain "{expected.contains}" (it has {len(body.data):,} bytes)'
    if not expected.json_path:
        return None
    try:
        value = body.value(expected.json_path, name)
    except NotJsonError as error:
        return str(error)
    wanted = _unmet(expected, value)
    return wanted and f"`{expected.json_path}` in {name} is {_shown(value)}, expected {wanted}"


def as_number(value: Any) -> float | None:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _unmet(expected: Content, value: Any) -> str | None:
    number = as_number(value)
    if expected.equals is not None and not _equal(value, expected.equals):
        return expected.equals or '""'
    if expected.at_least is not None and (number is None or number < expected.at_least):
        return f"at least {expected.at_least:.15g}"
    if expected.at_most is not None and (number is None or number > expected.at_most):
        return f"at most {expected.at_most:.15g}"
    compared = (expected.equals, expected.at_least, expected.at_most) != (None, None, None)
    return None if compared or value else "a value that is not false, zero or empty"


def _equal(value: Any, text: str) -> bool:
    """The config's scalars are all text, so the value's own type says how to read it."""
    if isinstance(value, str):
        return value == text
    try:
        wanted = json.loads(text.lower() if isinstance(value, bool) else text)
    except ValueError:
        return False
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"{'a list' if isinstance(value, list) else 'an object'} of {len(value)}"
    if isinstance(value, str) and len(value) > 80:  # a cut could leave half a secret
        return f"a text of {len(value):,} characters"
    return "missing" if value is None else scrub(json.dumps(value, ensure_ascii=False))
