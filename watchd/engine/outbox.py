"""Notices go into the outbox in the transaction of their verdict. A burst becomes a digest."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence

from watchd.recovery.response import Notice
from watchd.store.notices import Notices
from watchd.units import clock_time

PER_MINUTE = 20
_NEVER_HELD = ("approval.requested", "brake.on", "report", "digest")
_CALM_S = 5
_LONGEST_HOLD_S = 60
_LISTED = 100  # keeps a usual digest under the 20 kB that webhook receivers expect


class Outbox:
    def __init__(self, notices: Notices, owners: Mapping[str, Sequence[object]]) -> None:
        self._notices = notices
        self._channels = {owner: len(channels) for owner, channels in owners.items()}
        self._holding = True
        self._crowded_at: dict[str, float] = {}  # by owner
        self._unwritten: list[Notice] = []
        notices.give_up_on_missing_channels(self._channels)

    def post(self, notice: Notice, now: float) -> Notice:
        held = notice.type not in _NEVER_HELD and self._is_crowded(notice.owner, now)
        notice = Notice(notice.type, notice.owner, notice.data, f"msg_{uuid.uuid4().hex}", now, held)
        if held:
            self._unwritten.append(notice)
            self._holding = True
        else:
            self._notices.add(notice, channels=self._channels.get(notice.owner, 0))
        return notice

    def flush(self) -> None:
        """A burst is written in one statement."""
        self._notices.hold(self._unwritten)
        self._unwritten = []

    def _is_crowded(self, owner: str, now: float) -> bool:
        """One transaction may bring thousands of notices, and an owner who has had enough stays so until its end."""
        if self._crowded_at.get(owner) != now:
            if self._notices.posted_since(owner, now - 60, but=_NEVER_HELD) < PER_MINUTE:
                return False
            self._crowded_at[owner] = now
        return True

    def look_again(self) -> None:
        """Another node may have held notices."""
        self._holding = True

    def due_digests(self, now: float) -> list[Notice]:
        self.flush()
        spans = self._notices.held_spans() if self._holding else []
        self._holding = bool(spans)
        over = [owner for owner, first, last in spans if now - last >= _CALM_S or now - first >= _LONGEST_HOLD_S]
        return [_digest(owner, self._notices.take_held(owner)) for owner in over]


def _example(notice: Notice) -> str:
    name = notice.data.get("name")
    return "" if name in (None, notice.data.get("task")) else f", first {name}"


def _digest(owner: str, held: list[Notice]) -> Notice:
    counts = Counter(notice.type for notice in held)
    groups: dict[tuple[str, str], list[Notice]] = {}
    for notice in held:
        groups.setdefault((notice.data.get("task") or "no task", notice.type), []).append(notice)
    summary = f"{len(held)} more notices since {clock_time(held[0].at)}: "
    summary += ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) + "."
    largest = sorted(groups.items(), key=lambda group: -len(group[1]))[:10]
    lines = [summary, *(f"{task}: {len(own)} {kind}{_example(own[0])}" for (task, kind), own in largest)]
    if any(notice.data.get("decision") == "braked" for notice in held):
        lines.append("The brake is on, so watchd takes no action.")
    lines.append("Look for a shared cause. Details: watchd status")
    listed = [{"type": it.type} | {key: it.data.get(key) for key in ("run", "task", "name")} for it in held[:_LISTED]]
    data = {"run": None, "task": None, "title": f"{len(held)} more notices", "summary": summary}
    more = {"text": "\n".join(lines), "count": len(held), "types": dict(counts), "notices": listed}
    return Notice("digest", owner, data | more)
