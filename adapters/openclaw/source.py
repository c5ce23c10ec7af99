"""Follows an OpenClaw home. Only sessions that have changed, or have a turn open, cost anything."""

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import structlog

from watchd.adapter import Batch, Event, Redactor
from watchd.adapter.backlog import CURSORS, LINES, Backlog, Share

from .chores import Chores, Routines
from .config import OpenClawConfig
from .files import UnreadableError, reading
from .gateway import Gateway
from .ledger import Ledger, latest_turns, watch_ledger
from .log import GatewayLog, ProviderRetry
from .storage import Agent, Session, Store, sessions_of
from .transcript import OpenClawTranscript
from .turn_status import TurnStatus
from .turns import ANY_WAIT, OpenClawMemory, Turns

log = structlog.get_logger()

_CURSOR = "session:"
_STALE_S = 86400  # after this long without a row, a session is no longer vouched for or complained of
_DAMAGE_S = 30
_LONGEST_REACH_PAUSE_S = 30


@dataclass
class RunCursor:
    memory: OpenClawMemory = field(default_factory=OpenClawMemory)
    # What the run has been told, so that only changes are sent.
    waits: dict[str, float | None] = field(default_factory=dict)
    down: bool = False
    told_at: float = 0


@dataclass(kw_only=True)
class SessionCursor(RunCursor):
    agent: str
    extent: str | None = None
    position: Any = None
    chores: RunCursor = field(default_factory=RunCursor)


@dataclass
class _Followed:
    """A session in one look."""

    session: Session
    cursor: SessionCursor
    transcript: OpenClawTranscript
    has_grown: bool = False
    is_behind: bool = False  # it has rows that are still to be read

    @property
    def runs(self) -> list[tuple[Turns, RunCursor]]:
        return [(self.transcript.main, self.cursor), (self.transcript.chores, self.cursor.chores)]


@dataclass
class _Look:
    cursors: Mapping[str, Any]
    since: float
    now: float
    ledger: Ledger
    batch: Batch
    hasher: Redactor
    routines: Routines

    def key(self, session: Session) -> str:
        return _CURSOR + self.hasher.name(session.id)

    def follow(self, session: Session) -> _Followed:
        """With a copy of its cursor, as the stored one must stay as it is until the batch is committed."""
        stored = copy.deepcopy(self.cursors.get(self.key(session))) or {"agent": session.agent}
        stored["chores"] = RunCursor(**_with_memory(stored.get("chores", {})))
        cursor = SessionCursor(**_with_memory(stored))
        chores = Chores(session, self.hasher, cursor.chores.memory, self.routines)
        transcript = OpenClawTranscript(Turns(session, self.hasher, cursor.memory), chores, self.ledger)
        return _Followed(session, cursor, transcript)


class OpenClawSource:
    def __init__(self, config: OpenClawConfig, log_path: Path | None, gateway: Gateway, hasher: Redactor) -> None:
        self._config, self._home, self._gateway, self._hasher = config, config.home, gateway, hasher
        self._log, self._log_path = GatewayLog(), log_path
        self._agents: dict[Store, Agent] = {}
        self._since: float | None = None
        self._backlog = Backlog[str]()
        self._sessions: dict[str, tuple[Agent, Session]] = {}  # as they were last listed

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        # History from before watchd's first look is left to `watchd scan`.
        since = min(cursors.get("since", now), now)
        first = {} if since == cursors.get("since") else {"since": since}
        batch, lists = Batch(cursors=dict(first)), self._backlog.begins_listing(now)
        if since != self._since:
            self._since, self._agents, self._ledger = since, {}, watch_ledger(self._home, since - _STALE_S)
        self._config.refresh(now)
        routines = {run: list(marks) for run, marks in cursors.get("routines", {}).items()}
        try:
            stores = self._config.stores()
            look = _Look(cursors, since, now, self._ledger.get(now), batch, self._hasher, routines)
            self._agents = {each: self._agents.get(each) or Agent(each, since - _STALE_S) for each in stores}
            if lists:
                self._follow(look)
            else:
                _save(self._read_changed(look).values(), look)
        except UnreadableError as error:
            return Batch(cursors=first, errors={"": str(error)})
        if routines != cursors.get("routines", {}):
            batch.cursors["routines"] = routines
        _report_firings(look)
        return batch

    def _follow(self, look: _Look) -> None:
        sessions, unreadable = sessions_of(self._agents.values(), look.now)
        look.batch.errors |= {f"agent {agent}": problem for agent, problem in unreadable.items()}
        self._sessions, changed, still = sessions, {}, []
        for name, (_, session) in sessions.items():
            if not (stored := look.cursors.get(look.key(session))) or stored["extent"] != session.extent:
                changed[name] = _size_of(session), 0 if not stored or stored["extent"] is None else _size_of(session)
            if stored and _needs_looks(stored):
                still.append(session)
        self._backlog.add(changed)
        read = self._read_changed(look)
        active = list(read.values())
        for session in still:
            if session.id not in read and session.id not in look.batch.errors:
                active.append(followed := look.follow(session))
                followed.is_behind = session.id in changed
        active += _unlisted(look, set(map(self._hasher.name, sessions)), unreadable)
        live = [turns for each in active for turns in each.transcript.runs if _is_live(turns.memory, look.now)]
        self._gateway.busy = {turns.run for turns in live if not (turns.memory.ending or turns.memory.chore)}
        self._gateway.wanted = bool(live)
        retries = self._retries(live, look)
        for each in active:
            memory = each.cursor.memory
            if memory.unknown and look.now - memory.at < _STALE_S and memory.at >= look.since:
                look.batch.errors[each.session.id] = memory.unknown
            for turns, cursor in each.runs:
                if turns.memory.open and not each.is_behind:
                    self._settle(each, turns, cursor, retries.get(each.session.id), look)
        _save(active, look)

    def _read_changed(self, look: _Look) -> dict[str, _Followed]:
        """One look's share of the sessions that have new rows."""
        read = {}

        def take(name: str, share: Share) -> None:
            if name in self._sessions and (followed := self._read(*self._sessions[name], share, look)):
                read[name] = followed

        if cut := self._backlog.look(take):
            look.batch.unfinished = {turns.run for turns in read[cut].transcript.runs}
        look.batch.more = self._backlog.more
        return read

    def _read(self, agent: Agent, session: Session, share: Share, look: _Look) -> _Followed | None:
        if (stored := look.cursors.get(look.key(session))) and stored["extent"] == session.extent:
            return None
        followed = look.follow(session)
        try:
            with reading(Path("its transcript")):
                events = _take_rows(agent, followed, share, look)
        except UnreadableError as error:
            share.is_cut = False
            if session.file is None or session.file.exists():  # else it was renamed just now
                look.batch.errors[session.id] = str(error)
            return None
        for turns, cursor in followed.runs:
            kinds = {event.kind for event in events if event.run == turns.run}
            if cursor.waits and kinds & {"turn", "idle"}:
                events.insert(0, Event(run=turns.run, kind="resume", key=ANY_WAIT))
                cursor.waits = {}
            if kinds:
                cursor.told_at = look.now
        if skipped := followed.transcript.skipped:
            log.warning("records_skipped", source="openclaw", run=session.id, count=skipped)
        look.batch.events += events
        look.batch.skipped += skipped
        followed.has_grown, followed.is_behind = bool(events), share.is_cut
        share.count(1)  # its cursor has changed, whether or not there were rows
        return followed

    def _retries(self, live: list[Turns], look: _Look) -> dict[str, ProviderRetry]:
        """By session."""
        if not live:
            return {}
        try:
            places = [self._log_path] if self._log_path else self._config.logs()
            self._log.read(places, min(turns.memory.at for turns in live))
        except UnreadableError as error:  # a silent run may be retrying, so it cannot be called stuck
            look.batch.errors |= {turns.run: f"the gateway log {error}" for turns in live}
        if self._log.skipped:
            log.warning("records_skipped", source="openclaw", file="gateway log", count=self._log.skipped)
        look.batch.skipped, self._log.skipped = look.batch.skipped + self._log.skipped, 0
        latest = max((retry.at for retry in self._log.retries.values()), default=0)
        turns = latest_turns(self._home, [each.session.id for each in live if each.memory.at < latest])
        return {name: self._log.retries[turn.id] for name, turn in turns.items() if turn.id in self._log.retries}

    def _settle(
        self, followed: _Followed, turns: Turns, cursor: RunCursor, retry: ProviderRetry | None, look: _Look
    ) -> None:
        current, down, events = turns is followed.transcript.current, self._gateway.up is False, look.batch.events
        status = TurnStatus(
            turns, look.ledger, look.now, retry if current else None, indexed=current, gateway_down=down
        )
        ending = status.ending()
        if ending == "cancelled" and self._gateway.is_interrupting(turns.run, look.now):
            ending = None  # watchd's message comes next
        if status.is_chore and followed.has_grown:
            ending = None  # an alert needs a look at a run under way, and a heartbeat may be over within one
        events += status.changes(cursor.waits, ended=ending is not None)
        events += self._reach(turns.run, cursor, look.now, ended=ending is not None)
        if ending:
            events.append(status.stop(ending))
        elif followed.cursor.memory.damaged and _DAMAGE_S <= look.now - turns.memory.at < _STALE_S:
            look.batch.errors[turns.run] = "the latest row of its transcript is malformed"

    def _reach(self, run: str, cursor: RunCursor, now: float, *, ended: bool) -> list[Event]:
        """A gateway that answers vouches for a silent run, less often as the silence grows."""
        up, quiet = ended or self._gateway.up, now - cursor.memory.at
        due = up and not ended and now - cursor.told_at >= min(quiet / 10, _LONGEST_REACH_PAUSE_S) and quiet < _STALE_S
        if up is None or not (due or cursor.down == up):
            return []
        cursor.down, cursor.told_at = not up, now
        return [Event(run=run, kind="reach", ok=up)]


def _save(sessions: Iterable[_Followed], look: _Look) -> None:
    for each in sessions:
        if (stored := dataclasses.asdict(each.cursor)) != look.cursors.get(key := look.key(each.session)):
            look.batch.cursors[key] = stored


def _size_of(session: Session) -> int:
    """In bytes, or in rows of about a kilobyte."""
    return int(session.extent.partition("/")[2] or 0) * (1 if session.file else 1000)


def _with_memory(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"memory": OpenClawMemory(**stored.get("memory", {}))}


def _needs_looks(stored: Mapping[str, Any]) -> bool:
    chores = stored.get("chores")
    return bool(stored["memory"]["open"] or stored["memory"]["unknown"] or (chores and chores["memory"]["open"]))


def _take_rows(agent: Agent, followed: _Followed, share: Share, look: _Look) -> list[Event]:
    session, cursor, transcript = followed.session, followed.cursor, followed.transcript
    earlier = [turns.memory for turns in transcript.runs]
    with agent.rows(session, cursor.position) as rows:
        for turns, run in followed.runs if rows.restarted else ():
            turns.memory = run.memory = OpenClawMemory()
        lines, moments = iter(rows.lines), [max(look.since, known.at) for known in earlier]
        events = _pass_history(lines, transcript, moments, share) if rows.restarted else []
        history, share.lines, share.size = (share.lines, share.size), 0, 0
        events += [event for line in share.take(lines) for event in transcript.read(line)]
        share.count(*history)
        position = rows.position()
    if rows.restarted:
        read, events = events, []
        for turns, known in zip(transcript.runs, earlier, strict=True):
            running = session.status == "running" and turns is transcript.current and _is_live(turns.memory, look.now)
            own = [event for event in read if event.run == turns.run]
            events += (own := _from_turn_at(own, max(look.since, known.at), under_way=known.open or running))
            turns.memory.open &= bool(own)
        if (cut := earlier[1]).open and cut.at > cursor.chores.memory.at:
            # Older releases remove a heartbeat that had nothing to report, as soon as it is over.
            transcript.chores.memory = cursor.chores.memory = dataclasses.replace(cut, ending="ok")
        if cursor.position is None and not events:
            position = None  # so that its last turn is read whole, should it go on
    cursor.extent, cursor.position = None if share.is_cut else session.extent, position
    return events


def _pass_history(
    lines: Iterator[bytes | str], transcript: OpenClawTranscript, moments: list[float], share: Share
) -> list[Event]:
    """Reads up to the first row that is news to all the session's runs, and drops the turns that are over by then."""
    events: list[Event] = []
    most = LINES
    for line in lines:
        share.count(1, len(line))
        events += (found := list(transcript.read(line)))
        if any((event.at or 0) >= max(moments) for event in found):
            break
        if len(events) > most:
            by_run = ([event for event in events if event.run == turns.run] for turns in transcript.runs)
            kept = [_from_turn_at(own, at, under_way=True) for own, at in zip(by_run, moments, strict=True)]
            events = [event for own in kept for event in own]
            most = max(LINES, 2 * len(events))
    return events


def _unlisted(look: _Look, listed: set[str], unreadable: Mapping[str, str]) -> list[_Followed]:
    """Sessions that have a cursor and were not found. A deleted one that had stopped still gets its ending."""
    stopped = []
    for key, stored in look.cursors.items():
        if not key.startswith(_CURSOR) or (name := key.removeprefix(_CURSOR)) in listed:
            continue
        followed = look.follow(Session(name, stored["agent"], status="archived"))
        main, chores = followed.cursor.memory, followed.cursor.chores.memory
        if stored["agent"] in unreadable:
            look.batch.errors[name] = unreadable[stored["agent"]]
        elif _is_live(main, look.now) and not main.ending:
            look.batch.errors[name] = "its transcript is gone"
        elif _is_live(main, look.now) or _is_live(chores, look.now):
            stopped.append(followed)
        elif len(look.batch.cursors) < 2 * CURSORS:
            look.batch.cursors[key] = None
    return stopped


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
