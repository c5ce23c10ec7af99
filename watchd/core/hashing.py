"""Keyed hashes, which let watchd compare arguments and results without keeping them."""

import hashlib
import json
import re

# Parts of real output that differ between two runs of the same step.
_VOLATILE = re.compile(
    r"(?:\b\d{4}-\d\d-\d\d[T ]|\b)\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    r"|\b(?:\d+[hm] ?){0,2}\d+(?:\.\d+)? ?(?:[nuµm]?s|secs?|(?:milli)?seconds?)\b"
    r"|\b(?:duration|elapsed|latency|took|timestamp)(?:_?(?:ms|s|seconds|time))?\W{1,4}\d[\d.:]*"
    r"|\b(?:request|trace|correlation)[-_ ]?id\W{1,5}[\w-]+"
    r"|/tmp/(?:tmp\.?\w{6,}|pytest-of-\w+/pytest-\d+)"
    r"|\bpid\W{0,3}\d+"
    r"|\b0x[0-9a-f]{8,}",
    re.IGNORECASE,
)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)


def version_of(content: object) -> str:
    """A short name for a definition that changes whenever its content does."""
    return hashlib.sha256(_text(content).encode(errors="replace")).hexdigest()[:12]


class Hasher:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def exact(self, value: object, *, size: int = 8) -> str:
        return hashlib.blake2b(_text(value).encode(errors="replace"), key=self._key, digest_size=size).hexdigest()

    def args(self, value: object) -> str | None:
        return None if value is None else self.exact(value)

    def result(self, value: object) -> str | None:
        """Equal for results that differ only in times, durations, pids, addresses, request ids and temporary names."""
        return None if value is None else self.exact(_VOLATILE.sub("#", _text(value).replace("\\n", "\n")))
