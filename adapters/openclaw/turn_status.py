"""Where an open turn stands: what it waits for, or how it ended. The transcript alone cannot say either."""

from collections.abc import Iterator
from dataclasses import replace

from watchd.adapter import Event, toolkit

from .chores import Chores
from .ledger import Ledger, Pending
from .log import ProviderRetry
from .turns import ANY_WAIT, TurnEnding, Turns

_WAKE_UP_S = 30  # for the turn that OpenClaw starts when background work ends
_INDEX_LAG_S = 60  # for the index to agree that a turn is over
_NEXT_TRY_S = 120  # for another try, in releases that write each failed one to the transcript
_RETRY_SLACK_S = 300  # for the retried call itself
_BOOT_S = 300
_POLLING_TOOLS = ("process", "subagents", "sessions_list", "sessions_history")
_STATUSES: dict[str | None, TurnEnding] = {"done": "ok", "failed": "error", "timeout": "error", "killed": "cancelled"}


class TurnStatus:
    """As of `now`, which a scan sets in the past. `indexed` says that the index's status is that of this turn."""

    def __init__(
        self,
        turns: Turns,
        ledger: Ledger,
        now: float,
        retry: ProviderRetry | None = None,
        *,
        indexed: bool,
        gateway_down: bool = False,
    ) -> None:
        self._turns, session = turns, turns.session
        self.run, self.memory, self.is_chore = turns.run, turns.memory, isinstance(turns, Chores)
        self.ledger, self.now, self.retry, self.gateway_down = ledger, now, retry, gateway_down
        self.session = session if indexed or session.status == "archived" else replace(session, status=None)
        # The answer to a subagent's report, or a turn that holds that up. It may have written no row yet.
        self.woken = session.status == "running" and self.memory.at < session.started_at <= now

    def ending(self) -> TurnEnding | None:
        return self._ending() or ("cancelled" if self.is_chore and self._is_abandoned() else None)

    def stop(self, ending: TurnEnding) -> Event:
        """A claim dates from the end of the work that it waited for, so that this counts as the run's own."""
        ends = [hold.ended_at for hold in self._of_this_turn(self.ledger.background) if hold.ended_at]
        event = self._turns.stop(ending)
        if event.kind == "claim":
            event.at = max([self.memory.at, *(end for end in ends if end <= self.now)])
        return event

    def moments(self) -> list[float]:
        """When the answers may change with no new row."""
        holds = [*self._of_this_turn(self.ledger.approvals), *self._of_this_turn(self.ledger.background)]
        ends = [hold.ended_at + delay for hold in holds if hold.ended_at for delay in (0, _WAKE_UP_S)]
        return [*(hold.began_at for hold in holds), *ends, self.ledger.booted_at]

    def changes(self, told: dict[str, float | None], *, ended: bool) -> list[Event]:
        """The waits that have begun or ended. `told` has the due times of those that the run knows, and is updated."""
        waits = {} if ended else {wait.key: wait for wait in self._waits()}
        events = [Event(run=self.run, kind="resume", key=key) for key in told if key not in waits]
        events += (wait for key, wait in waits.items() if key not in told or told[key] != wait.due)
        told.clear()
        told.update({key: wait.due for key, wait in waits.items()})
        return events

    def _is_abandoned(self) -> bool:
        """A chore may stop with no last word, and OpenClaw's being down breaks no promise of a chore's."""
        memory = self.memory
        busy = self.session.status == "running" or memory.tools or any(self._waits())
        return self.gateway_down or self._has_restarted() or (not busy and self.now - memory.at >= _NEXT_TRY_S)

    def _has_restarted(self) -> bool:
        return self.memory.at < self.ledger.booted_at <= self.now

    def _ending(self) -> TurnEnding | None:
        session, memory = self.session, self.memory
        indexed = _STATUSES.get(session.status) if session.ended_at >= memory.prompt_at else None
        if any(it.session == session.id and memory.prompt_at <= it.at <= self.now for it in self.ledger.failures):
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

    def _waits(self) -> Iterator[Event]:
        memory, booted = self.memory, self.ledger.booted_at
        stopped = memory.ending == "ok" or self.session.status == "done"
        if self._has_restarted() and not stopped and (not self.gateway_down or self.now - booted < _BOOT_S):
            yield self._wait("recovery", "background", "OpenClaw is recovering it after a restart")
        if self.gateway_down:
            return  # the rest died with the gateway, whatever its tables say
        for approval in self._approvals():
            key = f"approval/{toolkit.version_of(approval.name)}"
            yield self._wait(key, "approval", "a request in OpenClaw", approval.due)
        # While the agent does other things, a server that it left running is no reason for it to stand still.
        if (stopped or memory.last_tool in _POLLING_TOOLS) and self._in_background(stopped=stopped):
            yield self._wait("background", "background", None)
        if self.retry and self.retry.at > memory.at and self.now < (due := self.retry.next_at + _RETRY_SLACK_S):
            yield self._wait("provider", "rate_limit", f"OpenClaw is retrying after a {self.retry.reason}", due + 60)
        elif memory.ending == "retrying":
            yield self._wait("provider", "rate_limit", memory.reason)

    def _wait(self, key: str, kind: toolkit.DependencyKind, reason: str | None, due: float | None = None) -> Event:
        run, at = self.run, self.memory.at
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
        unrecorded |= set(self.memory.subagents) - {toolkit.version_of(hold.name) for hold in holds}
        answering = bool(self.memory.subagents) and self.woken
        return bool(unrecorded) or answering or any(self._lasts(hold, stopped=stopped) for hold in holds)

    def _lasts(self, hold: Pending, *, stopped: bool) -> bool:
        ended = hold.ended_at
        if ended is None or self.now < ended:
            return hold.began_at <= self.now
        return stopped and ended > self.memory.at and self.now < ended + _WAKE_UP_S
