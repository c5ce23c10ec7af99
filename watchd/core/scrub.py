"""Removes what is private from the little free text that watchd keeps."""

import re
from collections.abc import Mapping
from functools import lru_cache

from watchd.core.events import MAX_ID_LENGTH, Event

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CREDENTIALS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)", "[secret]"),
        (r"(?<=://)[^/\s@]+@", "[secret]@"),
        (r"(?i)\b(bearer|basic) +(?=[\w.~+/-]*[\d=])[\w.~+/=-]{8,}", r"\1 [secret]"),
        (
            r"(?i)((?:password|passwd|secret|token|credential|(?:api|access|private)[_-]?key)[\"']? *[=:] *[\"']?)"
            r"(?!\$\{|\[secret)[^\s\"'&]+",
            r"\1[secret]",
        ),
        (r"\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|whsec_|AKIA|AIza)[\w+/=-]{12,}", "[secret]"),
        (r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*", "[secret]"),
    )
]
_PERSONAL = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}", "[email]"),
        (r"(?<![\w:.])\+\d(?:[ ().-]{0,2}\d){8,14}\b|(?<![\w-])\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}\b", "[phone]"),
        (r"(?<![\w.])(?:/home/[^/\s]+|/Users/[^/\s]+|/root\b)", "~"),
    )
]


def printable(text: str) -> str:
    """Without terminal escapes, control characters, or lone surrogates, which no database accepts."""
    return text if text.isprintable() else _UNPRINTABLE.sub("", _ESCAPES.sub("", text))


def mask(text: str, secrets: Mapping[str, str] | None = None) -> str:
    """Without credentials. `secrets` maps each known secret to what is shown in its place."""
    for secret in sorted(secrets or (), key=len, reverse=True):
        text = text.replace(secret, (secrets or {})[secret])
    for pattern, replacement in _CREDENTIALS:
        text = pattern.sub(replacement, text)
    return text


def scrub(text: str, secrets: Mapping[str, str] | None = None, *, limit: int = 500) -> str:
    """Without credentials or personal details, and at most `limit` characters long."""
    # Cut late, so that the cut cannot leave half a secret that no pattern knows.
    text = mask(printable(text[: limit + 4096]), secrets)
    for pattern, replacement in _PERSONAL:
        text = pattern.sub(replacement, text)
    text = text.strip()
    return text if len(text) <= limit else text[: limit - 1] + "…"


@lru_cache(4096)
def _scrub_again(text: str, secrets: tuple[tuple[str, str], ...]) -> str:
    return scrub(text, dict(secrets), limit=200)


def _short(text: str, secrets: Mapping[str, str]) -> str:
    """The same few names of tools and models come with every event."""
    return _scrub_again(text, tuple(secrets.items())) if len(text) <= 200 else scrub(text, secrets, limit=200)


def clean(event: Event, secrets: Mapping[str, str]) -> None:
    """Makes an event fit to keep, whatever its adapter let through."""
    for name in ("reason", "owner", "name", "model"):
        if text := getattr(event, name):
            setattr(event, name, _short(text, secrets))
    for name in ("run", "id", "origin", "task", "retry_of", "host", "call", "key", "series", "evidence"):
        if (text := getattr(event, name)) and (len(text) > MAX_ID_LENGTH or not text.isprintable()):
            setattr(event, name, printable(text[:MAX_ID_LENGTH]))
    if event.workdir:
        event.workdir = printable(event.workdir[:4096])
    if event.labels:
        event.labels = {_short(key, {}): _short(value, {}) for key, value in event.labels.items()}
    for stage in event.stages or ():
        stage.name = scrub(stage.name, secrets, limit=100)
        stage.reasons = [scrub(reason, secrets, limit=100) for reason in stage.reasons[:32]]
    if event.route:
        event.route = {key: printable(value) for key, value in event.route.items()}
