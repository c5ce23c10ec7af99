"""Where an open turn stands: what it waits for, or how it ended. The transcript alone cannot say either."""

from collections.abc import Iterator
from dataclasses import dataclass

from watchd.adapter import Event, toolkit

from .ledger import Ledger, Pending
from .log import ProviderRetry
from .storage import Session
from .transcript import OpenClawMemory, TurnEnding

ANY_WAIT = "openclaw/"
_WAKE_UP_S = 30  # for the turn that OpenClaw starts when background work ends
_INDEX_LAG_S = 60  # for the index to agree that a turn is over
_NEXT_TRY_S = 120  # for another try, in releases that write each failed one to the transcript
_RETRY_SLACK_S = 300  # for the retried call itself
_BOOT_S = 300
_STATUSES: dict[str | None, TurnEnding] = {"done": "ok", "failed": "error", "timeout": "error", "killed": "cancelled"}


@dataclass(frozen=True)
class TurnStatus:
    session: Session
    memory: OpenClawMemory
    ledger: Ledger
    now: float
    retry: ProviderRetry | None = None
    gateway_down: bool = False

    def ending(self) -> TurnEnding | None:
        session, memory = self.session, self.memory
        indexed = _STATUSES.get(session.status) if session.ended_at >= memory.prompt_at else None
        if any(each.session == session.id and each.at >= memory.prompt_at for each in self.ledger.failures):
            return "error"
        if session.status == "archived":
            return memory.ending or "cancelled"
        if indexed in ("error", "cancelled"):
            return indexed
        quiet, running = self.now - memory.at, session.status == "running"
        if memory.ending == "retrying":
            return "error" if indexed or (quiet >= _NEXT_TRY_S and not running) else None
        if running and (quiet < _INDEX_LAG_S or memory.ending == "cancelled"):
            return None  # it may go on by itself
        ending = memory.ending or indexed
        return None if ending == "ok" and (self._approvals() or self._in_background(stopped=True)) else ending

    def waits(self) -> Iterator[Event]:
        memory, booted = self.memory, self.ledger.booted_at
        stopped = memory.ending == "ok" or self.session.status == "done"
        if booted > memory.at and not stopped and (not self.gateway_down or self.now - booted < _BOOT_S):
            yield self._wait("recovery", "background", "OpenClaw is recovering it after a restart")
        if self.gateway_down:
            return  # the rest died with the gateway, whatever its tables say
        for approval in self._approvals():
            key = f"approval/{toolkit.version_of(approval.name)}"
            yield self._wait(key, "approval", "a request in OpenClaw", approval.due)
        # While the agent does other things, a server that it left running is no reason for it to stand still.
        if (stopped or memory.last_tool == "process") and self._in_background(stopped=stopped):
            yield self._wait("background", "background", None)
        if self.retry and self.retry.at > memory.at and self.now < (due := self.retry.next_at + _RETRY_SLACK_S):
            yield self._wait("provider", "rate_limit", f"OpenClaw is retrying after a {self.retry.reason}", due + 60)
        elif memory.ending == "retrying":
            yield self._wait("provider", "rate_limit", memory.reason)

    def _wait(self, key: str, kind: toolkit.DependencyKind, reason: str | None, due: float | None = None) -> Event:
        run, at = self.session.id, self.memory.at
        return Event(run=run, kind="wait", at=at, key=f"{ANY_WAIT}{key}", dependency=kind, reason=reason, due=due)

    def _of_this_turn(self, holds: dict[str, list[Pending]]) -> list[Pending]:
        keys = (self.session.lasting_key, f"{self.session.lasting_key}:run:{self.session.id}")
        return [hold for key in keys for hold in holds.get(key, ()) if hold.began_at >= self.memory.turn_at]

    def _approvals(self) -> list[Pending]:
        stopped = self.memory.ending == "ok"
        return [hold for hold in self._of_this_turn(self.ledger.approvals) if self._lasts(hold, stopped=stopped)]

    def _in_background(self, *, stopped: bool) -> bool:
        holds = self._of_this_turn(self.ledger.background)
        unrecorded = set(self.memory.background) - {hold.name for hold in holds}
        return bool(unrecorded) or any(self._lasts(hold, stopped=stopped) for hold in holds)

    def _lasts(self, hold: Pending, *, stopped: bool) -> bool:
        ended = hold.ended_at
        return ended is None or (stopped and ended > self.memory.at and self.now - ended < _WAKE_UP_S)
