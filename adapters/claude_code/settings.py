"""Reads Claude Code's settings, of which a machine, a project and a user each have their own."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from watchd.adapter import BadInputError, settings_file

_MANAGED = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"


def read_settings(path: Path) -> dict[str, Any]:
    """A file that cannot be read says nothing."""
    with contextlib.suppress(BadInputError, OSError):
        settings = settings_file.read(path) if path.is_file() else {}
        return settings if isinstance(settings, dict) else {}
    return {}


def layers(home: Path, project: Path | None) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each file with its content. An earlier one overrides a later one."""
    of_project = [project / ".claude" / name for name in ("settings.local.json", "settings.json")] if project else []
    for path in (Path(_MANAGED, "managed-settings.json"), *of_project, home / "settings.json"):
        yield path, read_settings(path)


def inbox_rule(home: Path, project: Path | None) -> str:
    """What a session does with a message from outside. If no setting says, its permission mode decides."""
    rules = [settings.get("crossSessionInbound") for _, settings in layers(home, project)]
    return next((rule for rule in ("refuse", "hold", "accept") if rule in rules), "")
