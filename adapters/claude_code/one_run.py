"""Claude Code's hooks for one `watchd run`. They are a plugin, which adds to the user's settings and replaces none."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from watchd.adapter import Launch
from watchd.adapter.flags import words_of

from ..otel.variables import RESOURCE
from .connect import ClaudeInstallation, telemetry
from .launch import PLUGIN
from .records import APART
from .settings import layers

_PLUGINS = "CLAUDE_CODE_PLUGIN_DIRS"
_WITHOUT_HOOKS = {"--bare": "CLAUDE_CODE_SIMPLE", "--safe-mode": "CLAUDE_CODE_SAFE_MODE"}


def load_plugin(launch: Launch, hooks: Mapping[str, Any]) -> None:
    plugin = _plugin(launch)
    _write(plugin / ".claude-plugin/plugin.json", {"name": "watchd"})
    _write(plugin / "hooks/hooks.json", {"hooks": hooks})
    # The variable reaches an agent that a script starts. Older versions know only the flag.
    theirs = [it for it in launch.env.get(_PLUGINS, "").split(os.pathsep) if it and not it.endswith(PLUGIN)]
    launch.env[_PLUGINS] = os.pathsep.join([*theirs, str(plugin)])
    if launch.program == "claude":
        launch.command.insert(1, f"--plugin-dir={plugin}")


def redirect_telemetry(launch: Launch, installed: ClaudeInstallation) -> None:
    """Only `--settings` overrides what `watchd connect` has set, and a command can have just one."""
    connected, labels = installed.added(), launch.env[RESOURCE]
    if connected and launch.apart:
        launch.env[RESOURCE] += f",{APART}={quote(launch.run, safe='')}"
    if launch.program != "claude" or "--settings" in words_of(launch.command):
        return
    if not installed.own_telemetry(installed.without_watchd(installed.read()), launch.endpoint, launch.env):
        path = _plugin(launch) / "telemetry.json"
        _write(path, {"env": dict.fromkeys(connected, "") | telemetry(launch.endpoint) | {RESOURCE: labels}})
        launch.command.insert(1, f"--settings={path}")


def obstacles(launch: Launch, home: Path) -> Iterator[str]:
    for flag, variable in _WITHOUT_HOOKS.items():
        if flag in words_of(launch.command) or launch.env.get(variable) in ("1", "true"):
            yield f"{flag} switches hooks off"
    files = list(layers(home, Path.cwd()))
    path, settings = next((each for each in files if "disableAllHooks" in each[1]), files[-1])
    if settings.get("disableAllHooks"):
        yield f"`disableAllHooks` in {path} switches hooks off"
    if files[0][1].get("allowManagedHooksOnly"):
        yield f"`allowManagedHooksOnly` in {files[0][0]} switches watchd's hook off"


def reads_user_settings(launch: Launch) -> bool:
    return not {"--restricted", "--setting-sources"} & set(words_of(launch.command))


def _write(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def _plugin(launch: Launch) -> Path:
    return Path(f"{launch.folder}{PLUGIN}")
