"""Which of a config's values must never be shown."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from watchd.config.document import SHORTEST_SECRET, Document

_SECRET_KEY = re.compile(r"(?i)(secret|token|password|authorization|cookie|key)$")
_SECRET_VARIABLE = re.compile(r"(?i)secret|token(?!s|iz)|passw|passphrase|credential|apikey|(^|_)(key|pass|pat)($|_)")
_LOGIN = re.compile(r"\s*(?:[\w+.-]+:)?//[^:/?#]*:([^/?#]+)@")


def secrets_of(document: Document) -> dict[str, str]:
    """Each secret in each form that it may take in a message, and what is shown in its place."""
    secrets = dict.fromkeys(_written(document.data, "", ""), "[secret]") | document.secrets
    forms = {form: shown for secret, shown in secrets.items() for form in _forms(secret)} | secrets
    return {form: shown for form, shown in forms.items() if len(form) >= SHORTEST_SECRET}


def secrets_in(environ: Mapping[str, str]) -> dict[str, str]:
    """The values of variables that are named like secrets, for a check that is given a whole environment."""
    found = {value: f"${{{name}}}" for name, value in environ.items() if _SECRET_VARIABLE.search(name)}
    return {value: shown for value, shown in found.items() if len(value) >= SHORTEST_SECRET}


def _written(value: Any, key: str, section: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _written(each, name, key)
    elif isinstance(value, list):
        for each in value:
            yield from _written(each, key, section)
    elif isinstance(value, str):
        if section in ("operators", "viewers", "workers") or (_SECRET_KEY.search(key) and section != "labels"):
            yield from (value, value.removeprefix("Bearer "))
        if login := _LOGIN.match(value):  # urlsplit refuses a list of IPv6 hosts
            yield from (login[1], unquote(login[1]))


def _forms(secret: str) -> Iterator[str]:
    """In JSON, in a shell's quotes, and as probes name an address."""
    yield from (json.dumps(secret)[1:-1], secret.replace("'", "'\"'\"'"))
    with contextlib.suppress(ValueError):
        if (url := urlsplit(secret)).netloc and url.path.strip("/"):
            yield f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
