"""Follows an OpenClaw home. Only sessions that have changed, or have a turn open, cost anything."""

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import structlog

from watchd.adapter import Batch, Event, Redactor

from .gateway import Gateway
from .ledger import Ledger, latest_turns, watch_ledger
from .log import GatewayLog, ProviderRetry
from .storage import Agent, Session, UnreadableError, agent_folders, reading
from .transcript import OpenClawMemory, OpenClawTranscript
from .turn_status import ANY_WAIT, TurnStatus

log = structlog.get_logger()

_CURSOR = "session:"
_STALE_S = 86400  # after this long without a row, a session is no longer vouched for or complained of
_DAMAGE_S = 30
_LONGEST_REACH_PAUSE_S = 30


@dataclass
class SessionCursor:
    agent: str
    extent: str | None = None
    position: Any = None
    memory: OpenClawMemory = field(default_factory=OpenClawMemory)
    # What the run has been told, so that only changes are sent.
    waits: dict[str, float | None] = field(default_factory=dict)
    down: bool = False
    told_at: float = 0


@dataclass
class _Look:
    cursors: Mapping[str, Any]
    since: float
    now: float
    ledger: Ledger
    batch: Batch
    hasher: Redactor

    def key(self, session: Session) -> str:
        return _CURSOR + self.hasher.name(session.id)

    def cursor(self, session: Session) -> SessionCursor:
        """A copy, as the stored one must stay as it is until the batch is committed."""
        if stored := copy.deepcopy(self.cursors.get(self.key(session))):
            return SessionCursor(**stored | {"memory": OpenClawMemory(**stored["memory"])})
        return SessionCursor(session.agent)


class OpenClawSource:
    def __init__(self, home: Path, log_path: Path, gateway: Gateway, hasher: Redactor) -> None:
        self._home, self._log, self._gateway, self._hasher = home, GatewayLog(log_path), gateway, hasher
        self._agents: dict[Path, Agent] = {}
        self._since: float | None = None

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        # History from before watchd's first look is left to `watchd scan`.
        since = cursors.get("since", now)
        batch = Batch(cursors={} if "since" in cursors else {"since": since})
        if since != self._since:
            self._since, self._agents, self._ledger = since, {}, watch_ledger(self._home, since - _STALE_S)
        try:
            folders = agent_folders(self._home)
            look = _Look(cursors, since, now, self._ledger.get(now), batch, self._hasher)
            self._agents = {each: self._agents.get(each) or Agent(each, since - _STALE_S) for each in folders}
            self._follow(look)
        except UnreadableError as error:
            return Batch(cursors={} if "since" in cursors else {"since": since}, errors={"": str(error)})
        _report_firings(look)
        return batch

    def _follow(self, look: _Look) -> None:
        listed: set[str] = set()
        unreadable: dict[str, str] = {}
        active: list[tuple[OpenClawTranscript, SessionCursor]] = []
        for agent in self._agents.values():
            try:
                sessions = agent.sessions(look.now)
            except UnreadableError as error:
                unreadable[agent.name] = look.batch.errors[f"agent {agent.name}"] = str(error)
                continue
            listed.update(map(self._hasher.name, sessions))
            active += filter(None, (self._read(agent, session, look) for session in sessions.values()))
        active += self._unlisted(look, listed, unreadable)
        memories = {each.session.id: each.memory for each, _ in active if _is_live(each.memory, look.now)}
        self._gateway.busy = {name for name, memory in memories.items() if not (memory.ending or memory.chore)}
        self._gateway.wanted = bool(memories)
        retries = self._retries(memories, look)
        for transcript, cursor in active:
            self._settle(transcript, cursor, retries.get(transcript.session.id), look)
            if (stored := dataclasses.asdict(cursor)) != look.cursors.get(key := look.key(transcript.session)):
                look.batch.cursors[key] = stored

    def _read(self, agent: Agent, session: Session, look: _Look) -> tuple[OpenClawTranscript, SessionCursor] | None:
        stored = look.cursors.get(look.key(session))
        unchanged = stored and stored["extent"] == session.extent
        if stored and unchanged and not (stored["memory"]["open"] or stored["memory"]["unknown"]):
            return None
        cursor = look.cursor(session)
        transcript = OpenClawTranscript(session, look.ledger, self._hasher, cursor.memory)
        if unchanged:
            return transcript, cursor
        try:
            with reading(Path("its transcript")):
                events = self._take_rows(agent, transcript, cursor, look)
        except UnreadableError as error:
            if session.file is None or session.file.exists():  # else it was renamed just now
                look.batch.errors[session.id] = str(error)
            return None
        if cursor.waits and any(event.kind == "turn" and event.run == session.id for event in events):
            events.append(Event(run=session.id, kind="resume", key=ANY_WAIT))
            cursor.waits = {}
        if events:
            cursor.told_at = look.now
        if transcript.skipped:
            log.warning("records_skipped", source="openclaw", run=session.id, count=transcript.skipped)
        look.batch.events += events
        look.batch.skipped += transcript.skipped
        return transcript, cursor

    def _take_rows(
        self, agent: Agent, transcript: OpenClawTranscript, cursor: SessionCursor, look: _Look
    ) -> list[Event]:
        session, earlier = transcript.session, cursor.memory
        with agent.rows(session, cursor.position) as rows:
            if rows.restarted:
                transcript.memory = cursor.memory = OpenClawMemory()
            events = [event for line in rows.lines for event in transcript.read(line)]
            memory, position = cursor.memory, rows.position()
        if rows.restarted:
            under_way = earlier.open or (session.status == "running" and _is_live(memory, look.now))
            events = _from_turn_at(events, max(look.since, earlier.at), under_way=under_way)
            if not any(event.run == session.id for event in events):
                memory.open = False
                if cursor.position is None and not events:
                    position = None  # so that its last turn is read whole, should it go on
        cursor.extent, cursor.position = session.extent, position
        return events

    def _unlisted(
        self, look: _Look, listed: set[str], unreadable: Mapping[str, str]
    ) -> list[tuple[OpenClawTranscript, SessionCursor]]:
        """Sessions that have a cursor and were not found. A deleted one that had stopped still gets its ending."""
        stopped = []
        for key, stored in look.cursors.items():
            if not key.startswith(_CURSOR) or (name := key.removeprefix(_CURSOR)) in listed:
                continue
            session = Session(name, stored["agent"], status="archived")
            cursor = look.cursor(session)
            if session.agent in unreadable:
                look.batch.errors[name] = unreadable[session.agent]
            elif not _is_live(cursor.memory, look.now):
                look.batch.cursors[key] = None
            elif cursor.memory.ending:
                stopped.append((OpenClawTranscript(session, look.ledger, self._hasher, cursor.memory), cursor))
            else:
                look.batch.errors[name] = "its transcript is gone"
        return stopped

    def _retries(self, memories: Mapping[str, OpenClawMemory], look: _Look) -> dict[str, ProviderRetry]:
        if not memories:
            return {}
        try:
            self._log.read(min(memory.at for memory in memories.values()))
        except UnreadableError as error:  # a silent run may be retrying, so it cannot be called stuck
            look.batch.errors |= dict.fromkeys(memories, f"the gateway log {error}")
        if self._log.skipped:
            log.warning("records_skipped", source="openclaw", file="gateway log", count=self._log.skipped)
        look.batch.skipped, self._log.skipped = look.batch.skipped + self._log.skipped, 0
        latest = max((retry.at for retry in self._log.retries.values()), default=0)
        turns = latest_turns(self._home, [name for name, memory in memories.items() if memory.at < latest])
        return {name: self._log.retries[turn.id] for name, turn in turns.items() if turn.id in self._log.retries}

    def _settle(
        self, transcript: OpenClawTranscript, cursor: SessionCursor, retry: ProviderRetry | None, look: _Look
    ) -> None:
        session, memory, events = transcript.session, transcript.memory, look.batch.events
        quiet = look.now - memory.at
        if memory.unknown and quiet < _STALE_S and memory.at >= look.since:
            look.batch.errors[session.id] = memory.unknown
        if not memory.open:
            return
        if memory.chore and session.status != "archived":  # the index now speaks of the chore
            session = dataclasses.replace(session, status=None)
        turn_status = TurnStatus(session, memory, look.ledger, look.now, retry, self._gateway.up is False)
        ending = turn_status.ending()
        if ending == "cancelled" and self._gateway.is_interrupting(session.id, look.now):
            ending = None  # watchd's message comes next
        waits = {} if ending else {wait.key: wait for wait in turn_status.waits()}
        events += (Event(run=session.id, kind="resume", key=key) for key in cursor.waits if key not in waits)
        events += (wait for key, wait in waits.items() if key not in cursor.waits or cursor.waits[key] != wait.due)
        cursor.waits = {key: wait.due for key, wait in waits.items()}
        events += self._reach(session.id, cursor, look.now, ended=ending is not None)
        if ending:
            events.append(transcript.stop(ending))
        elif memory.damaged and _DAMAGE_S <= quiet < _STALE_S:
            look.batch.errors[session.id] = "the latest row of its transcript is malformed"

    def _reach(self, run: str, cursor: SessionCursor, now: float, *, ended: bool) -> list[Event]:
        """A gateway that answers vouches for a silent run, less often as the silence grows."""
        up, quiet = ended or self._gateway.up, now - cursor.memory.at
        due = up and not ended and now - cursor.told_at >= min(quiet / 10, _LONGEST_REACH_PAUSE_S) and quiet < _STALE_S
        if up is None or not (due or cursor.down == up):
            return []
        cursor.down, cursor.told_at = not up, now
        return [Event(run=run, kind="reach", ok=up)]


def _is_live(memory: OpenClawMemory, now: float) -> bool:
    return memory.open and now - memory.at < _STALE_S


def _from_turn_at(events: list[Event], moment: float, *, under_way: bool) -> list[Event]:
    """Leaves out the turns that were over by then. The ids drop what is left of a transcript that is read again."""
    first_new = next((index for index, event in enumerate(events) if (event.at or 0) >= moment), None)
    if first_new is None and not under_way:
        return []
    through = events if first_new is None else events[: first_new + 2]
    # Each turn follows its own `start`.
    return events[max((index - 1 for index, event in enumerate(through) if event.kind == "turn"), default=0) :]


def _report_firings(look: _Look) -> None:
    failures = {look.hasher.exact([each.run, each.at]): each for each in look.ledger.failures if each.at >= look.since}
    reported = set(look.cursors.get("firings", ()))
    if failures.keys() != reported:
        look.batch.cursors["firings"] = sorted(failures)
        for name, failure in failures.items():
            if name not in reported:
                look.batch.events += look.ledger.events_of(failure)
