"""The engine's job that chooses what a channel is sent next, and records how that went.

An incident's notices go in order, and one that has had to wait goes only if it is still true.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

from watchd.config.channels import Channel
from watchd.engine.endpoints import endpoint_of
from watchd.engine.engine import Engine
from watchd.notify.errors import UndeliveredError
from watchd.notify.relevance import is_still_true
from watchd.privacy.scrub import scrub
from watchd.recovery import digests
from watchd.recovery.response import Notice
from watchd.store.notices import Delivery
from watchd.units import parse_time

BACK_OFF_S = (1, 2, 5, 10, 30, 60, 300, 900, 1800, *[3600] * 23)
_PAUSES = "endpoint_pauses"
_SKIPPED_IN_A_JOB, _CHECKED_IN_A_JOB = 200, 1000


@dataclass(frozen=True)
class Attempt:
    notice: Notice  # as it is to be sent
    deliveries: Sequence[Delivery]  # those that it stands for: several, after quiet hours

    @property
    def reached(self) -> str | None:
        return self.deliveries[0].reached


def next_attempt(
    engine: Engine, owner: str, position: int, sent: Attempt | None = None, failure: UndeliveredError | None = None
) -> Attempt | float | None:
    """Records how the last went. Returns the next, or else the seconds until there may be one."""
    channels = engine.config.settings.owners.get(owner, [])
    if position >= len(channels):  # a reload has removed it
        return None
    backlog = Backlog(engine, owner, position, channels[position])
    if sent and failure:
        backlog.note_failure(sent, failure)
    elif sent:
        engine.store.notices.remove(sent.deliveries)
    return backlog.choose() if engine.cluster.sees_to(owner) else None


class Backlog:
    def __init__(self, engine: Engine, owner: str, position: int, channel: Channel) -> None:
        self._engine, self._notices, self._now = engine, engine.store.notices, engine.now
        self._owner, self._position, self._channel = owner, position, channel
        self._endpoint = endpoint_of(channel, engine.world.hasher)
        quiet = channel.quiet_hours.latest(self._now) if channel.quiet_hours else (0.0, 0.0)
        self._quiet_from, self._quiet_until = quiet

    def choose(self) -> Attempt | float | None:
        for _ in range(_SKIPPED_IN_A_JOB):
            if (delivery := self._notices.first_due(self._owner, self._position)) is None:
                return None
            if (due := max(delivery.due, self._quiet_until, self._paused_until())) > self._now:
                return due - self._now
            deliveries = self._first_in_order(delivery)
            if (notice := self._as_of_now(deliveries)) is None:
                self._notices.remove(deliveries)
                facts = {"owner": self._owner, "channel": self._position, "type": deliveries[0].notice.type}
                self._engine.effects.lines.append(("notice_left_out", facts | {"count": len(deliveries)}))
            elif answer := self._engine.outbox.gone_endpoints.get(self._endpoint):
                self._notices.failed(deliveries, answer, None, None)
            else:
                return Attempt(notice, deliveries)
        return 0

    def note_failure(self, attempt: Attempt, error: UndeliveredError) -> None:
        engine, deliveries = self._engine, attempt.deliveries
        why, tries = scrub(str(error), engine.config.secrets, limit=200), min(each.tries for each in deliveries)
        pause_s = max(BACK_OFF_S[min(tries, len(BACK_OFF_S) - 1)], error.retry_after or 0)
        if error.gone:
            why = engine.outbox.gone_endpoints[self._endpoint] = f"{why}; it is sent nothing more until a reload"
        if error.retry_after is not None:
            engine.store.key_values.write(_PAUSES, {self._endpoint: [self._now, error.retry_after or min(pause_s, 60)]})
        given_up = error.final or error.gone or tries >= len(BACK_OFF_S)
        # A notice that its service objects to must not keep the incident's later ones from arriving.
        given_up = given_up or (error.refused and self._notices.has_followers(deliveries))
        if due := None if given_up else self._now + pause_s:
            self._notices.put_off_followers(deliveries, why, due)
        self._notices.failed(deliveries, why, due, error.reached or attempt.reached)

    def _paused_until(self) -> float:
        """A pause that seems not to have begun is from before the clock stepped back."""
        since, seconds = self._engine.store.key_values.read(_PAUSES).get(self._endpoint, (0, 0))
        return float(since + seconds) if since <= self._now else 0

    def _first_in_order(self, delivery: Delivery) -> list[Delivery]:
        while earlier := self._notices.first_before(delivery):
            delivery = earlier
        if not self._sat_through_quiet_hours(delivery):
            return [delivery]
        waiting = self._notices.posted_before(self._owner, self._position, self._quiet_until)
        return list(filter(self._sat_through_quiet_hours, waiting))

    def _sat_through_quiet_hours(self, delivery: Delivery) -> bool:
        """But for a report, of which a digest would keep nothing."""
        return delivery.notice.at < self._quiet_until and delivery.notice.type != "report"

    def _as_of_now(self, deliveries: Sequence[Delivery]) -> Notice | None:
        """None if there is nothing left to say."""
        first = deliveries[0].notice
        held = [notice for each in deliveries for notice in self._parts(each.notice) if self._is_wanted(notice)]
        checked, unchecked = held[:_CHECKED_IN_A_JOB], held[_CHECKED_IN_A_JOB:]  # in doubt, it is true
        self._engine.runs.peek_all(filter(None, (notice.data.get("run") for notice in checked)))
        true = [it for it in checked if self._is_fresh(it) or is_still_true(self._engine, it)] + unchecked
        if self._sat_through_quiet_hours(deliveries[0]):
            news = [notice for notice in true if not self._came_and_went(notice)]
            name = f"msg_{uuid.uuid5(uuid.NAMESPACE_OID, first.id + deliveries[-1].notice.id).hex}"
            data = news and digests.of_quiet_hours(news, len(held) - len(news))
            return Notice("digest", self._owner, data, name, self._quiet_until) if data else None
        if true and true != [first]:
            return replace(first, data=digests.of_a_burst(true))
        return first if true else None

    def _parts(self, notice: Notice) -> list[Notice]:
        """A digest from release 0.1.0 has no record of its parts."""
        return (self._notices.in_digest(notice.id) if notice.type == "digest" else []) or [notice]

    def _is_wanted(self, notice: Notice) -> bool:
        return notice.audience in ("all", self._channel.when)

    def _is_fresh(self, notice: Notice) -> bool:
        """It has waited for no retry. A quick fix by watchd should not make it a matter of luck whether it is sent."""
        return self._now - notice.at < BACK_OFF_S[0]

    def _came_and_went(self, notice: Notice) -> bool:
        return notice.type == "incident.resolved" and parse_time(notice.data["since"]) >= self._quiet_from
