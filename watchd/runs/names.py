"""How people are told which run is meant: by task, host, folder, branch and labels. No whole path is given out."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import is_plain
from watchd.runs.record import RunRecord

_HOMES = re.compile(r"homes?\d*|users", re.IGNORECASE)
_FLATTENED_HOME = re.compile(r"-(?:home|Users)-")  # some runtimes name a folder after a whole path
_ABSOLUTE = re.compile(r"/.|~/|[A-Za-z]:\\")
_PART, _LABELS = 32, 48  # characters in a name
_SCRUBBED = 180  # characters of a path, which `Redactor.text` keeps whole


def who(run: RunRecord, hasher: Redactor) -> dict[str, Any]:
    """The parts, and a `name` made of them that is short enough for a table or a title."""
    parts = _parts(run, hasher)
    host, folder, branch = (parts[key] and _short(parts[key]) for key in ("host", "folder", "branch"))
    words = [host and f"on {host}", folder and f"in {folder}", branch and f"({branch})", _some(parts["labels"])]
    subject = _short(run.task) if run.task else "a run" if any(words) else run.id
    return {"name": " ".join(filter(None, [subject, *words]))} | parts


def name_and_id(name: str | None, run: str) -> str:
    return run if name in (None, run) else f"{name}, id {run}"


def searchable(run: RunRecord, hasher: Redactor) -> str:
    """All that names it, whole and in lower case. It holds nothing that a page would hide."""
    parts = _parts(run, hasher)
    labels = map("=".join, parts.pop("labels").items())
    return " ".join(filter(None, [run.id, run.task, *parts.values(), *labels])).lower()


def folder_of(path: str | None, hasher: Redactor) -> str | None:
    """Its last part, unless that is private. A home folder has its owner's name, so it is `~`."""
    if not path or not (name := _last_part(path)):
        return None
    # With what comes before it, since a secret may hold a slash.
    return name if name == "~" or (is_plain(name) and name in hasher.text(path[-_SCRUBBED:])) else None


def _parts(run: RunRecord, hasher: Redactor) -> dict[str, Any]:
    it = run.identity
    return {
        "host": it.host or (it.worker and it.worker.host),
        "folder": folder_of(it.worktree or it.workdir, hasher),
        "branch": it.branch,
        "labels": {key: _without_path(value, hasher) for key, value in it.labels.items()},
        "worker": it.worker and it.worker.name,
    }


def _without_path(value: str, hasher: Redactor) -> str:
    return f"…/{folder_of(value, hasher) or ''}" if _ABSOLUTE.match(value) else value


@lru_cache(4096)
def _last_part(text: str) -> str | None:
    path = PureWindowsPath(text)  # it knows both separators
    if _HOMES.fullmatch(path.parent.name) or path.parts == ("\\", "root"):
        return "~"
    return None if path.name == ".." or _FLATTENED_HOME.match(path.name) else path.name


def _some(labels: Mapping[str, str]) -> str:
    shown: list[str] = []
    for key, value in labels.items():
        if len(", ".join([*shown, label := _short(f"{key}={value}")])) > _LABELS:
            shown.append(f"+{len(labels) - len(shown)}")
            break
        shown.append(label)
    return f"[{', '.join(shown)}]" if shown else ""


def _short(text: str) -> str:
    """Both ends stay, since similar names differ at one or the other."""
    return text if len(text) <= _PART else f"{text[: _PART // 2]}…{text[1 - _PART // 2 :]}"
