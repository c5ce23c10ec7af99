"""Adds watchd's hooks and telemetry settings to Claude Code's settings, and takes them out again."""

import json
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from watchd.adapter import BadInputError, Endpoint, toolkit

from .hooks import SUBSCRIBED

ROUTE = "/v1/claude-code/hooks"
_SHIM = "watchd/hook.sh"
_ORIGINAL = "settings.original.json"
_ADDED = "added.json"


def connect(home: Path, endpoint: Endpoint) -> Iterator[str]:
    if shutil.which("curl") is None:
        raise BadInputError("the hook needs curl, which is not on the PATH: install it")
    path, folder = home / "settings.json", home / "watchd"
    settings = _without_watchd(_read(path), folder)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if path.exists() and not (folder / _ADDED).exists():
        _write(folder / _ORIGINAL, path.read_bytes())
    _write(home / _SHIM, (files(__package__) / "hook.sh").read_bytes())
    _write(folder / "curlrc", _curl_config(endpoint).encode())

    # A hook that exits 2 blocks the tool, and that is how sh exits if the script is missing.
    command = f"sh {shlex.quote(str(home / _SHIM))} 2>/dev/null || true"
    for event in SUBSCRIBED:
        hook = {"type": "command", "command": command, "timeout": 65 if event == "Stop" else 5}
        settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [hook]})
    env = settings.get("env", {})
    own_telemetry = any(name.startswith("OTEL_") or name == "CLAUDE_CODE_ENABLE_TELEMETRY" for name in env)
    added = {} if own_telemetry else _telemetry(endpoint)
    settings["env"] = env | added
    _write(folder / _ADDED, _dump(added))
    _write(path, _dump(settings))
    yield f"Claude Code now reports to {endpoint.url}. Changed: {path}"
    if own_telemetry:
        yield "Its telemetry settings were left as they are, so watchd learns of dollars only when a session ends."
    else:
        yield "Running sessions use the hooks at once; they report dollars from their next start."


def disconnect(home: Path) -> Iterator[str]:
    path, folder = home / "settings.json", home / "watchd"
    before = _read(path)
    settings = _without_watchd(_read(path), folder)
    if settings == before and not folder.exists():
        yield f"{path} has nothing of watchd's."
        return
    original = folder / _ORIGINAL
    if original.exists() and _without_watchd(_read(original), folder) == settings:
        _write(path, original.read_bytes())
    elif settings or original.exists():
        _write(path, _dump(settings))
    else:
        path.unlink(missing_ok=True)
    for name in (_ORIGINAL, _ADDED, "curlrc", "hook.sh"):
        (folder / name).unlink(missing_ok=True)
    if folder.exists() and not any(folder.iterdir()):
        folder.rmdir()
    yield f"Removed watchd from {path}."


def _telemetry(endpoint: Endpoint) -> dict[str, str]:
    env = {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json",
        "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"{endpoint.url}/v1/logs",
    }
    if endpoint.token:
        env["OTEL_EXPORTER_OTLP_LOGS_HEADERS"] = f"Authorization=Bearer {endpoint.token}"
    return env


def _curl_config(endpoint: Endpoint) -> str:
    """The token lives here, because the model is shown a hook's command line."""
    options = {"url": quote(endpoint.url, safe=":/[]@%") + ROUTE}
    if endpoint.token:
        options["header"] = f"Authorization: Bearer {endpoint.token}"
    if toolkit.is_loopback(urlsplit(endpoint.url).hostname or ""):
        options["noproxy"] = "*"
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in options.items())


def _read(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        settings = json.loads(content if content.strip() else b"{}")
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise BadInputError(f"{path} is not valid JSON ({error}). Nothing was changed: fix it first") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    well_formed = isinstance(hooks, dict) and all(isinstance(groups, list) for groups in hooks.values())
    if not well_formed or not isinstance(settings.get("env", {}), dict):
        raise BadInputError(
            f"{path}: `hooks` or `env` is not as Claude Code expects. Nothing was changed: fix it first"
        )
    return dict(settings)


def _without_watchd(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    added = _read(folder / _ADDED)
    hooks = {event: list(_foreign(groups)) for event, groups in settings.get("hooks", {}).items()}
    settings["hooks"] = {event: groups for event, groups in hooks.items() if groups}
    settings["env"] = {name: value for name, value in settings.get("env", {}).items() if added.get(name) != value}
    return {key: value for key, value in settings.items() if value or key not in ("hooks", "env")}


def _foreign(groups: list[Any]) -> Iterator[Any]:
    """The user's own hooks, also where they share a group with watchd's."""
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list) or _SHIM not in str(hooks):
            yield group
        elif theirs := [hook for hook in hooks if _SHIM not in str(hook)]:
            yield group | {"hooks": theirs}


def _dump(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def _write(path: Path, content: bytes) -> None:
    """In one step, as running sessions read these files. A link stays a link, and a file keeps its mode."""
    path = path.resolve()
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    if path.exists():
        shutil.copymode(path, file.name)
    Path(file.name).replace(path)
