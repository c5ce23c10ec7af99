"""Gemini's hooks for one `watchd run`.

It has no flag for settings, and reads a system file only from a folder that is root's. So the run gets a home of its
own, which has a copy of the user's settings with the hooks added, and links to all else.
"""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from watchd.adapter import Launch, settings_file
from watchd.adapter.flags import words_of

HOME = "GEMINI_CLI_HOME"  # stands for the user's home, not for Gemini's folder in it
_TRUSTED_FOLDERS = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"
_OWN = "/gemini/home/.gemini"  # in the run's folder
_FOLDERS = ("tmp", "history")  # its sessions and checkpoints, which must outlast the run
_FILES = ("installation_id", "GEMINI.md")  # a link to one that is missing makes Gemini create the user's


def make_home(launch: Launch, hooks: Mapping[str, Any], home: Path, settings: dict[str, Any]) -> None:
    assert launch.folder
    own = Path(f"{launch.folder}{_OWN}")
    own.mkdir(parents=True)
    for name in _FOLDERS:
        (home / name).mkdir(parents=True, exist_ok=True)
    for event, entries in hooks.items():
        settings.setdefault("hooks", {}).setdefault(event, []).extend(entries)
    (own / "settings.json").write_text(json.dumps(settings))
    _link(own, {*home.iterdir(), *(home / name for name in _FILES)})
    _link(own.parent, set(home.parent.iterdir()))  # for ~/.env, ~/.agents and any path in its settings that has a ~
    launch.env[_TRUSTED_FOLDERS] = str(_trusted_folders(launch, home))
    launch.env[HOME] = str(own.parent)


def _link(folder: Path, targets: set[Path]) -> None:
    for target in targets:
        if not (folder / target.name).exists():
            (folder / target.name).symlink_to(target)


def is_in_own_home(path: str) -> bool:
    return _OWN in path


def users_path(path: str) -> str:
    """Where a file that Gemini names in a run's home really is."""
    return os.path.realpath(path) if is_in_own_home(path) and path.isprintable() else path


def obstacles(launch: Launch, settings: Mapping[str, Any]) -> Iterator[str]:
    """`settings` are the user's. The project's count too, as without trust no hook runs at all."""
    layers = [settings_file.read(Path(".gemini/settings.json"), comments=True), settings]
    if _setting(layers, "hooksConfig", "enabled") is False:
        yield "`hooksConfig.enabled` in its settings switches hooks off"
    chosen = _setting(layers, "tools", "sandbox")
    chosen = chosen.get("enabled") if isinstance(chosen, dict) else chosen
    chosen = launch.env.get("GEMINI_SANDBOX") or {"-s", "--sandbox"} & set(words_of(launch.command)) or chosen
    if chosen and str(chosen).lower() not in ("0", "false"):
        yield "its sandbox cannot reach this run's files"


def is_trusted(launch: Launch, home: Path, settings: Mapping[str, Any]) -> bool:
    """Whether Gemini trusts the current folder. The longest rule that covers it decides."""
    if (said := launch.env.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return said == "true" or "--skip-trust" in launch.command
    if "--skip-trust" in launch.command or _setting([settings], "security", "folderTrust", "enabled") is False:
        return True
    rules = settings_file.read(_trusted_folders(launch, home), comments=True)
    for path in sorted(rules, key=len, reverse=True):
        if Path.cwd().is_relative_to((Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)).resolve()):
            return bool(rules[path] != "DO_NOT_TRUST")
    return False


def _trusted_folders(launch: Launch, home: Path) -> Path:
    return Path(launch.env.get(_TRUSTED_FOLDERS) or home / "trustedFolders.json")


def _setting(layers: list[Any], *keys: str) -> Any:
    """From the first that has it."""
    for value in layers:
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None
