"""The workers on other hosts."""

from typing import Any


class Workers:
    def describe(self) -> list[dict[str, Any]]:
        return []
