"""What each node has changed, apart from runs, so that the others read it again.

A node has one row, which only it writes. The row holds a mark for each thing, and the mark is new at each change.
"""

import secrets
from collections.abc import Iterable

from watchd.store.key_values import KeyValues

SCOPE = "node_changes"
Marks = dict[str, dict[str, str]]  # by node and thing


class Changes:
    def __init__(self, node: str) -> None:
        self._node = node
        self._seen: Marks = {}

    def take(self, marks: Marks) -> set[str]:
        """The things that other nodes have changed since the last call."""
        seen, self._seen = self._seen, marks
        others = (node for node in marks if node != self._node and marks[node] != seen.get(node))
        return {thing for node in others for thing, _ in marks[node].items() - seen.get(node, {}).items()}

    def add(self, key_values: KeyValues, things: Iterable[str]) -> None:
        if new := dict.fromkeys(things, secrets.token_hex(4)):
            key_values.write(SCOPE, {self._node: self._seen.get(self._node, {}) | new})
