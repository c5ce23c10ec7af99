"""Turns the lines of a transcript into events, for a followed home and for `watchd scan`."""

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from watchd.adapter import Event, Redactor, jsonlines, toolkit
from watchd.adapter.jsonlines import amount_field, text_field
from watchd.adapter.records import MARK, Record, without_description

from .hooks import outside_of
from .records import QUESTION_TOOL, WAITS, is_interactive, prompt_events, record_of

_BOOKKEEPING = re.compile(
    r"api-request.*|last-prompt|atis-latch|(permission-)?mode|(ai|custom)-title|agent-name|tools-used|summary"
    r"|file-history-snapshot|call-started|declined-call|progress|queue-operation|relocated"
)
_NOT_A_REQUEST = ("<command-", "<local-command-", "<bash-", "Stop hook feedback:")
_TASK_ID = re.compile(r"<task-id>([^<]+)</task-id>")
_QUESTION = f"{WAITS.prompt}transcript"
_RETRY_SLACK_S = 300  # for the retried call itself
_KEPT = 64


@dataclass
class ClaudeMemory:
    """What later lines need from earlier ones. It is stored with the cursor, so its names go through the hasher."""

    at: float | None = None
    started: bool = False
    retrying: bool = False
    message: str | None = None
    output_tokens: int = 0
    tools: dict[str, list[str | None]] = field(default_factory=dict)
    background: list[str] = field(default_factory=list)
    worktree: str | None = None
    outside: str | None = None  # where leaving it leads


@dataclass
class ClaudeTranscript:
    session: str
    hasher: Redactor
    subagent: bool = False
    memory: ClaudeMemory = field(default_factory=ClaudeMemory)
    skipped: int = 0

    def read(self, line: bytes | str) -> list[Event]:
        if not line.strip():
            return []
        try:
            return list(self._events(jsonlines.loads(line)))
        except jsonlines.MALFORMED:
            self.skipped += 1
            return []

    def _events(self, row: Mapping[str, Any]) -> Iterator[Event]:
        kind, memory = row["type"], self.memory
        if kind in ("user", "assistant", "system", "attachment"):
            memory.at = toolkit.parse_time(row["timestamp"])
        record = record_of(self.session, memory.at, text_field(row.get("uuid")))
        if kind in ("user", "assistant") and not memory.started and not self.subagent:
            memory.started = True
            facts = {"workdir": text_field(row.get("cwd")), "interactive": is_interactive(row.get("entrypoint"))}
            yield record_of(self.session, memory.at).start("transcript", **facts)
            if memory.worktree:
                yield record_of(self.session, memory.at).event("worktree", workdir=memory.worktree)
        if kind == "user":
            yield from self._user(record, row)
        elif kind == "assistant":
            yield from self._assistant(record, row)
        elif kind == "system":
            yield from self._retry(record, row)
        elif kind == "attachment":
            yield from self._aside(record, row)
        elif kind == "cost-state":  # written as the process exits, and its background work ends with it
            memory.background = []
            if memory.started:
                yield record.event("cost", series=str(row["startTime"]), cost_usd=amount_field(row["totalCostUSD"]))
        elif kind == "worktree-state":
            yield from self._worktree(record, row["worktreeSession"])
        elif not _BOOKKEEPING.fullmatch(kind):
            self.skipped += 1

    def _worktree(self, record: Record, state: Mapping[str, Any] | None) -> Iterator[Event]:
        """The line has no date. It gets that of the line before, so it cannot undo a later move that a hook told of."""
        memory = self.memory
        if state:
            memory.outside = outside_of(state)
        earlier, memory.worktree = memory.worktree, text_field(state["worktreePath"]) if state else memory.outside
        if memory.started and memory.worktree != earlier:  # the line is repeated now and then
            yield record.event("worktree", workdir=memory.worktree)

    def _user(self, record: Record, row: Mapping[str, Any]) -> Iterator[Event]:
        content = row["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        results = [block for block in blocks if block["type"] == "tool_result"]
        for block in results:
            yield from self._result(record, block, row.get("toolUseResult"))
        if results or self.subagent or row.get("isSidechain") or row.get("isCompactSummary"):
            return
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        self._note_finished_tasks(text)
        if text.startswith("[Request interrupted by user"):
            yield record.event("end", status="cancelled")
        elif (row.get("origin") or {}).get("kind") == "peer" and MARK in text:
            yield from record.prompt(MARK, None)
        elif not row.get("isMeta") and not text.startswith(_NOT_A_REQUEST):
            yield from prompt_events(record, text, text_field(row.get("turnPromptId") or row.get("promptId")))

    def _result(self, record: Record, block: Mapping[str, Any], detail: object) -> Iterator[Event]:
        call = self.hasher.name(str(block["tool_use_id"]))
        name, args = self.memory.tools.pop(call, None) or (None, None)
        if isinstance(detail, dict) and (
            task := detail.get("backgroundTaskId") or (detail.get("isAsync") and detail.get("agentId"))
        ):
            self.memory.background = [*self.memory.background[-_KEPT:], self.hasher.name(str(task))]
        if name == QUESTION_TOOL:
            yield record.resume(_QUESTION)
        result = self.hasher.result(block.get("content"))
        yield record.event("tool", call, call=call, name=name, args=args, result=result, ok=not block.get("is_error"))

    def _assistant(self, record: Record, row: Mapping[str, Any]) -> Iterator[Event]:
        message, memory = row["message"], self.memory
        main = not (self.subagent or row.get("isSidechain"))
        if message.get("model") == "<synthetic>":
            if row.get("isApiErrorMessage") and main:
                yield from record.failure(text_field(row.get("error")) or "unknown")
            return
        if memory.retrying:
            memory.retrying = False
            yield record.resume(WAITS.provider)
        yield from self._usage(record, self.hasher.name(str(row.get("requestId") or message["id"])), message)
        for block in (block for block in message["content"] if block["type"] == "tool_use"):
            call, name = self.hasher.name(str(block["id"])), self.hasher.text(str(block["name"]))
            args = self.hasher.args(without_description(block.get("input")))
            memory.tools = {**dict(list(memory.tools.items())[-_KEPT:]), call: [name, args]}
            yield record.event("tool_start", call, call=call, name=name, args=args)
            if name == QUESTION_TOOL and is_interactive(row.get("entrypoint")):
                yield record.wait(_QUESTION, "input", name)
        if main and message.get("stop_reason") in ("end_turn", "stop_sequence", "refusal"):
            yield from record.stop(background=bool(memory.background))

    def _usage(self, record: Record, request: str, message: Mapping[str, Any]) -> Iterator[Event]:
        """Each block of a response is a line with the whole response's usage, so only its growth counts again."""
        usage, memory = message.get("usage") or {}, self.memory
        output = int(amount_field(usage.get("output_tokens") or 0))
        if memory.message != request:
            keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
            read = sum(int(amount_field(usage.get(key) or 0)) for key in keys)
            tokens = {"input_tokens": read, "output_tokens": output} if usage else {}
            yield record.event("usage", request, model=text_field(message.get("model")), **tokens)
            memory.message, memory.output_tokens = request, output
        elif output > memory.output_tokens:
            yield record.event("usage", f"{request}+{output}", calls=0, output_tokens=output - memory.output_tokens)
            memory.output_tokens = output

    def _retry(self, record: Record, row: Mapping[str, Any]) -> Iterator[Event]:
        status = row.get("subtype") == "api_error" and row["error"].get("status")
        if isinstance(status, int) and (status == 429 or status >= 500) and record.at:
            self.memory.retrying = True
            due = record.at + min(amount_field(row["retryInMs"]) / 1000, 30 * 86400) + _RETRY_SLACK_S
            yield record.wait(WAITS.provider, "rate_limit", f"retrying after HTTP {status}", due)

    def _aside(self, record: Record, row: Mapping[str, Any]) -> Iterator[Event]:
        """Text that reaches the model beside a tool's result."""
        attachment = row.get("attachment") or {}
        self._note_finished_tasks(str(attachment.get("prompt")))
        delivered = attachment.get("type") in ("hook_additional_context", "queued_command")
        if delivered and MARK in str(attachment.get("content") or attachment.get("prompt")):
            yield record.event("nudge_seen")

    def _note_finished_tasks(self, text: str) -> None:
        if self.memory.background:
            finished = list(map(self.hasher.name, _TASK_ID.findall(text)))
            self.memory.background = [task for task in self.memory.background if task not in finished]


def scan(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterable[Event] | None:
    """A session's transcript is read together with its subagents'."""
    if path.is_dir() or ".jsonl" not in path.suffixes:
        return None
    session = next(filter(None, map(_session_of, itertools.islice(jsonlines.lines(path), 20))), None)
    if session is None:
        return None
    subagent = path.parent.name == "subagents"
    if subagent and any(path.parents[2].glob(f"{session}.jsonl*")):
        return []

    def events(file: Path, subagent: bool) -> Iterator[Event]:
        transcript = ClaudeTranscript(session, hasher, subagent)
        for line in jsonlines.lines(file):
            yield from transcript.read(line)
        skipped["unknown or damaged transcript lines"] += transcript.skipped

    subagents = sorted((path.parent / session / "subagents").glob("agent-*.jsonl*"))
    return heapq.merge(events(path, subagent), *(events(each, True) for each in subagents), key=lambda e: e.at or 0)


def _session_of(line: str) -> str | None:
    try:
        row = jsonlines.loads(line)
        return row["sessionId"] if row["type"] and re.fullmatch(r"[\w-]+", row["sessionId"]) else None
    except (ValueError, LookupError, TypeError):
        return None
