"""A worker's token, and the daemon's address."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from watchd.config.document import variables
from watchd.errors import BadInputError
from watchd.units import is_loopback

if TYPE_CHECKING:
    from watchd.config.load import Config

VARIABLE = "WATCHD_WORKER_TOKEN"
_NO_WORD = 12  # a shorter token may be part of a path by chance


def take_token() -> str | None:
    """Takes it out of the environment, under whatever names it is there, so that no child inherits it."""
    token = variables().get(VARIABLE, "").strip()
    for name, value in list(os.environ.items()):
        if name == VARIABLE or (token and (token in value if len(token) >= _NO_WORD else token == value.strip())):
            del os.environ[name]
    if not (token.isascii() and token.isprintable()):
        raise BadInputError(f"{VARIABLE} holds a line ending or a character that is not ASCII: copy it again")
    return token or None


def with_secret(config: "Config", token: str) -> "Config":
    return replace(config, secrets={**config.secrets, token: f"${{{VARIABLE}}}"})


def checked_url(url: str | None) -> str:
    try:
        parts = urlsplit(url := (url or "").strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    except ValueError:
        pass
    raise BadInputError("a worker needs the daemon's address: set WATCHD_URL, like https://watchd.example.com")


def warning(url: str) -> str | None:
    parts = urlsplit(url)
    in_the_clear = parts.scheme == "http" and not is_loopback(parts.hostname or "")
    return "the daemon's address is http://, so the network can read the worker's token" if in_the_clear else None
