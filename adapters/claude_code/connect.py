"""What `watchd connect` adds to Claude Code's settings beside the hooks: telemetry, which alone has live dollars."""

from collections.abc import Iterator, Mapping
from typing import Any

from watchd.adapter import Endpoint, settings_file
from watchd.adapter.installation import Installation

_ADDED = "added.json"


class ClaudeInstallation(Installation):
    own_files = (*Installation.own_files, _ADDED)

    def is_well_formed(self, settings: Mapping[str, Any]) -> bool:
        return super().is_well_formed(settings) and isinstance(settings.get("env", {}), dict)

    def without_watchd(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        kept, added = super().without_watchd(settings), self.read(self.folder / _ADDED)
        kept["env"] = {name: value for name, value in kept.get("env", {}).items() if added.get(name) != value}
        return {key: value for key, value in kept.items() if value or key != "env"}

    def save(self, settings: dict[str, Any], endpoint: Endpoint) -> Iterator[str]:
        env = settings.get("env", {})
        own_telemetry = any(name.startswith("OTEL_") or name == "CLAUDE_CODE_ENABLE_TELEMETRY" for name in env)
        added = {} if own_telemetry else _telemetry(endpoint)
        settings_file.write(self.folder / _ADDED, added)
        yield from super().save(settings | {"env": env | added}, endpoint)
        if own_telemetry:
            yield "Its telemetry settings were left as they are, so watchd learns of dollars only when a session ends."
        else:
            yield "Running sessions use the hooks at once; they report dollars from their next start."

    def switched_off_by(self, settings: Mapping[str, Any]) -> str | None:
        return "disableAllHooks" if settings.get("disableAllHooks") else None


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
