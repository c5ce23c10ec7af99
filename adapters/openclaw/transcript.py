"""Turns the rows of one transcript into events. Their shape is the same in every layout.

A row that looks like the end of a turn is only noted here. `TurnStatus` decides whether it is one.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from watchd.adapter import Event, Redactor, toolkit
from watchd.adapter.jsonlines import MALFORMED, amount_field, loads, text_field

from .ledger import Ledger
from .storage import Session

# Starts every message from watchd, which is how its arrival is seen and why it is not taken for a new request.
MARK = "[watchd]"
_VERSIONS = (3, 4)
_CRON = re.compile(r"\[cron:([\w-]+) ([^\]\n]*)\]")
_PLAIN_KEY = re.compile(r"agent:[^:]+:([\w.-]+)")
_CONVERSATION_KEY = re.compile(r":(direct|dm|group|channel|subagent|acp):")
# For releases that do not say where a prompt came from.
_HEARTBEATS = ("[OpenClaw heartbeat poll]", "Read HEARTBEAT.md")
_WAKE_UPS = ("[OpenClaw exec completion]", "[System] Your previous turn was interrupted")
_KEPT = 64

TurnEnding = Literal["ok", "error", "retrying", "cancelled"]


@dataclass
class OpenClawMemory:
    """What later rows need from earlier ones. It is stored with the cursor, so its names go through the hasher."""

    workdir: str | None = None
    unknown: str | None = None  # why the format cannot be trusted
    damaged: bool = False  # a row was lost since the last message
    chore: bool = False  # the rows now coming are OpenClaw's own housekeeping
    requested: bool = False
    open: bool = False  # a turn has begun, and its end has not been reported
    at: float = 0  # of the latest message
    turn_at: float = 0
    prompt_at: float = 0  # as turn_at, or of a later nudge or wake-up
    ending: TurnEnding | None = None
    reason: str | None = None
    tools: dict[str, list[Any]] = field(default_factory=dict)
    last_tool: str | None = None
    background: list[str] = field(default_factory=list)


@dataclass
class OpenClawTranscript:
    session: Session
    ledger: Ledger
    hasher: Redactor
    memory: OpenClawMemory = field(default_factory=OpenClawMemory)
    skipped: int = 0
    _row: str = ""
    _at: float = 0

    def read(self, line: bytes | str) -> list[Event]:
        events: list[Event] = []
        try:
            if line.strip():
                events += self._events(loads(line))  # keeps what came before a fault, as the memory has
        except MALFORMED:
            self.skipped += 1
            self.memory.damaged = True
        return events

    def stop(self, ending: TurnEnding) -> Event:
        """Ends the turn in hand."""
        memory = self.memory
        memory.open, memory.ending, memory.tools = False, None, {}
        event = Event(run=self.session.id, kind="claim", at=memory.at, id=f"stop:{ending}:{memory.at}")
        if ending != "ok":
            event.kind, event.status = "end", "cancelled" if ending == "cancelled" else "error"
            event.reason = memory.reason
        return event

    def _event(self, kind: toolkit.Kind, key: str = "", /, **fields: Any) -> Event:
        run = f"{self.session.id}:chores" if self.memory.chore else self.session.id
        # A fork copies rows. The short ids of older releases are unique only together with their dates.
        return Event(run=run, kind=kind, at=self._at, origin=f"{self._row}:{self._at}:{kind}:{key}", **fields)

    def _events(self, row: Mapping[str, Any]) -> Iterator[Event]:
        memory = self.memory
        if row["type"] == "session":
            memory.workdir = text_field(row.get("cwd"))
            if row.get("version") not in _VERSIONS:
                memory.unknown = f"unknown transcript version {self.hasher.text(str(row.get('version')))[:10]}"
        if memory.unknown:
            self._row, self._at, memory.at = self.session.id, 0, toolkit.parse_time(row["timestamp"])
            start = self._start({}, interactive=False)
            start.at = memory.at
            yield start
        elif row["type"] == "message":
            message, self._row, self._at = row["message"], str(row["id"]), toolkit.parse_time(row["timestamp"])
            readers = {"user": self._prompt, "assistant": self._reply, "toolResult": self._result}
            if read := readers.get(message["role"]):
                yield from read(message)
                memory.damaged = False

    def _start(self, labels: dict[str, str], *, interactive: bool) -> Event:
        session = self.session
        if name := _PLAIN_KEY.fullmatch(session.key):
            labels = labels | {"session": name[1]}
        return self._event(
            "start",
            workdir=self.memory.workdir,
            labels=labels | ({"agent": session.agent} if session.agent else {}),
            interactive=interactive,
            evidence=f"OpenClaw session {session.id}",
            route={"agent": session.agent},
            reports_steps=True,
        )

    def _prompt(self, message: Mapping[str, Any]) -> Iterator[Event]:
        memory, text = self.memory, _text_in(message["content"])
        provenance, cron = message.get("provenance") or {}, _CRON.match(text)
        source = provenance.get("sourceTool")
        memory.chore = source == "heartbeat" or text.startswith(_HEARTBEATS)
        memory.chore |= bool(cron and cron[1] in self.ledger.built_in_jobs)
        if memory.chore:
            # A run apart, always at rest: its cost shows, and is no task's progress, claim or spending.
            yield self._event("start", interactive=True, evidence=f"OpenClaw session {self.session.id}")
            yield from (self._event("turn"), self._event("idle"))
            return
        nudge = MARK in text and not cron
        internal = provenance.get("kind") in ("internal_system", "inter_session") and source not in ("cron", "hook")
        continues = nudge or (memory.requested and (internal or text.startswith(_WAKE_UPS)))
        if memory.ending and not continues and not memory.background:
            yield self.stop(memory.ending)
        chat = "transport" in (message.get("__openclaw") or {}) or self.session.has_channel or internal
        chat = chat or bool(_CONVERSATION_KEY.search(self.session.key))
        labels = {"job": cron[2], "job_id": cron[1]} if cron else {}
        start = self._start(labels, interactive=chat and not (cron or continues))
        if nudge and not memory.requested:  # OpenClaw opened a new session for it, which must not earn a second one
            start.retry_of = "an earlier session"
        yield start
        if continues:
            yield from self._continue(nudge=nudge, after_command=source == "exec" or text.startswith(_WAKE_UPS[0]))
        else:
            memory.turn_at, memory.background = self._at, []
            yield self._event("turn")
        memory.requested, memory.prompt_at, memory.tools, memory.last_tool = True, self._at, {}, None
        self._advance()

    def _continue(self, *, nudge: bool, after_command: bool) -> Iterator[Event]:
        memory = self.memory
        for call, (name, _) in memory.tools.items():
            # A call that was cut short never gets a result. Dated before the turn, it closes and is no progress.
            cut = self._event("tool", call, call=call, name=name, ok=False)
            cut.at = memory.turn_at - 0.001
            yield cut
        if after_command:
            memory.background = memory.background[1:]
        if nudge:
            yield self._event("nudge_seen")

    def _reply(self, message: Mapping[str, Any]) -> Iterator[Event]:
        memory = self.memory
        if message.get("provider") == "openclaw":
            return  # a copy of something that was delivered, not the model's word
        yield from self._usage(message)
        if memory.chore:
            return
        calls = [block for block in message["content"] if block["type"] == "toolCall"]
        self._advance()
        for block in calls:
            call, name = self.hasher.name(str(block["id"])), self.hasher.text(str(block["name"]))
            args = self.hasher.args(block.get("arguments"))
            memory.tools, memory.last_tool = {**dict(list(memory.tools.items())[-_KEPT:]), call: [name, args]}, name
            yield self._event("tool_start", call, call=call, name=name, args=args)
        if message["stopReason"] == "error":
            final = str(message.get("idempotencyKey")).endswith(":terminal-error")
            memory.ending, memory.reason = "error" if final else "retrying", _cause(str(message.get("errorMessage")))
        elif not calls:
            endings: dict[str, TurnEnding] = {"stop": "ok", "aborted": "cancelled"}
            memory.ending = endings.get(message["stopReason"])

    def _usage(self, message: Mapping[str, Any]) -> Iterator[Event]:
        usage = message.get("usage") or {}
        read = sum(int(amount_field(usage.get(key) or 0)) for key in ("input", "cacheRead", "cacheWrite"))
        written = int(amount_field(usage.get("output") or 0))
        cost = amount_field((usage.get("cost") or {}).get("total") or 0)
        model = text_field(message.get("model"))
        if read or written:  # a model with no price in OpenClaw's config costs 0 there
            yield self._event("usage", model=model, input_tokens=read, output_tokens=written, cost_usd=cost or None)
        elif message["stopReason"] not in ("error", "aborted"):
            yield self._event("usage", model=model)

    def _result(self, message: Mapping[str, Any]) -> Iterator[Event]:
        memory, call, details = self.memory, self.hasher.name(str(message["toolCallId"])), message.get("details")
        if memory.chore:
            return
        details = details if isinstance(details, dict) else {}
        name, args = memory.tools.pop(call, None) or (text_field(message.get("toolName")), None)
        if (command := text_field(details.get("sessionId"))) and name in ("exec", "process"):
            command = self.hasher.name(command)
            others = [each for each in memory.background[-_KEPT:] if each != command]
            memory.background = [*others, command] if details.get("status") == "running" else others
        self._advance()
        # A command that fails is no error to OpenClaw, and each refusal of a loop is worded anew.
        ok = not (message.get("isError") or details.get("exitCode") or details.get("deniedReason"))
        result = self.hasher.result([details.get("deniedReason") or message["content"], details.get("exitCode")])
        yield self._event("tool", call=call, name=name, args=args, result=result, ok=ok)

    def _advance(self) -> None:
        memory = self.memory
        memory.at, memory.open, memory.ending, memory.reason = self._at, True, None, None


def _cause(error: str) -> str | None:
    """The message itself is not kept, as a provider may quote the request in it."""
    if status := re.match(r"(?:HTTP )?([45]\d\d)\b", error):
        return f"the provider answered HTTP {status[1]}"
    return "OpenClaw stopped a tool loop" if "tool-loop" in error else None


def _text_in(content: Any) -> str:
    return content if isinstance(content, str) else "".join(block.get("text") or "" for block in content)
