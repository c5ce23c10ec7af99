"""What each transaction changed, so that the other nodes can bring their memory up to date.

A sequence hands out numbers in another order than rows become visible in, so a reader could pass one over.
Here the writer numbers its row while it has the lock, and the numbers have the order of the commits and no gaps.
"""

import json
from dataclasses import dataclass, field

from sqlalchemy import bindparam, func, select

from watchd.store.records import Records
from watchd.store.schema import changes

KEPT = 10_000
_SINCE = select(changes).where(changes.c.seq > bindparam("seq")).order_by(changes.c.seq)


@dataclass
class Change:
    runs: set[str] = field(default_factory=set)
    scopes: set[str] = field(default_factory=set)  # of key values
    owners: set[str] = field(default_factory=set)  # who has new notices


class Changes(Records):
    _position = 0

    def skip_to_end(self) -> None:
        """For a node that is about to read everything."""
        self._position = self._db.scalar(select(func.max(changes.c.seq))) or 0

    def take(self) -> Change | None:
        """All that has changed since the last call, or None if some of it is no longer kept."""
        whole = Change()
        for seq, data in self._db.execute(_SINCE, {"seq": self._position}):
            if seq != self._position + 1:
                return None
            self._position = seq
            for name, values in json.loads(data).items():
                getattr(whole, name).update(values)
        return whole

    def add(self, change: Change) -> None:
        if change != Change():
            self._position += 1
            self._insert(changes, [{"seq": self._position, "data": json.dumps(vars(change), default=list)}])
            if self._position % 100 == 0:
                self._db.execute(changes.delete().where(changes.c.seq <= self._position - KEPT))
