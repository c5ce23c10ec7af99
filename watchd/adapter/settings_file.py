"""Reads and rewrites another program's JSON settings, without losing the user's comments."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from watchd.adapter.jsonlines import decode
from watchd.errors import BadInputError

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"|(//[^\n]*|/\*.*?\*/)', re.DOTALL)
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')


def read(path: Path, *, comments: bool = False) -> Any:
    """A missing or empty file holds no settings."""
    content = path.read_bytes() if path.exists() else b""
    try:
        text = content.decode(json.detect_encoding(content))
        text = _without_comments(text) if comments else text
        return json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{path} is not valid JSON ({error}). Nothing was changed: fix it first") from None


def comments_in(path: Path) -> list[str]:
    return _comments(decode(path.read_bytes())) if path.exists() else []


def write(path: Path, settings: Mapping[str, Any]) -> None:
    text = _edited(decode(path.read_bytes()), settings) if comments_in(path) else _dump(settings) + "\n"
    replace(path, text.encode(errors="backslashreplace"))


def replace(path: Path, content: bytes) -> None:
    """In one step, as running sessions read these files. A link stays a link, and a file keeps its mode."""
    path = path.resolve()
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    if path.exists():
        shutil.copymode(path, file.name)
    Path(file.name).replace(path)


def _edited(text: str, settings: Mapping[str, Any]) -> str:
    """Only the values that differ are written anew, each after the comments that it held. One that went is emptied."""
    text += "" if _without_comments(text).strip() else "\n{}\n"
    bare, missing = _without_comments(text), dict(settings)
    parts, position = [], 0
    while key := _KEY.match(bare, position):
        name, (old, end) = json.loads(key[1]), json.JSONDecoder().raw_decode(bare, key.end())
        missing.pop(name, None)
        value, new = text[key.end() : end], settings.get(name, {})
        if new != old:
            value = "".join(f"{comment}\n  " for comment in _comments(value)) + _dump(new, indented=True)
        parts.append(text[position : key.end()] + value)
        position = end
    added = ",".join(f"\n  {_dump(name)}: {_dump(value, indented=True)}" for name, value in missing.items())
    text, inside = "".join(parts) + text[position:], bare.index("{") + 1
    return text[:inside] + added + ("," if added and parts else "") + text[inside:]


def _comments(text: str) -> list[str]:
    return list(filter(None, _STRING_OR_COMMENT.findall(text)))


def _without_comments(text: str) -> str:
    """All else stays on its line and in its column."""
    return _STRING_OR_COMMENT.sub(lambda match: re.sub(".", " ", match[1]) if match[1] else match[0], text)


def _dump(value: object, *, indented: bool = False) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\n  " if indented else "\n")
