"""The keys under `sources.openclaw`."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from watchd.adapter import Model
from watchd.adapter.toolkit import Command, ConfigPath, HttpUrl


def _default_home() -> Path:
    return Path(os.environ.get("OPENCLAW_STATE_DIR") or "~/.openclaw").expanduser().resolve()


class OpenClawSettings(Model):
    home: ConfigPath = Field(default_factory=_default_home)
    gateway: HttpUrl | None = None
    log: ConfigPath = Path("/tmp/openclaw")
    command: Command = Field(default_factory=lambda: ["openclaw"])
    env: dict[str, str] = Field(default_factory=dict)

    @field_validator("gateway")
    @classmethod
    def _with_a_valid_port(cls, url: str | None) -> str | None:
        _ = url and urlsplit(url).port  # raises ValueError
        return url
