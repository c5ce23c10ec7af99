"""Turns the lines of a Gemini session file into events. A message is written again each time that it changes."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from watchd.adapter import Event, jsonlines, toolkit
from watchd.adapter.jsonlines import count_field, text_field
from watchd.adapter.records import MARK, without_description

from ..sessions.reader import Memory, SessionReader, first_value
from . import results

_QUESTION_TOOL = "ask_user"
API_ERROR = "[API Error"
_NOT_A_REQUEST = ("<session_context>", "<state_snapshot>", "System: ", "/", "?")
_FILE_NAME = re.compile(r"session-\d{4}-\d\d-\d\dT[\d-]+-\w{8}\.jsonl?")
_HOOK_CONTEXT = re.compile(r"\A<hook_context>.*?</hook_context>\s*", re.DOTALL)
_TAIL_BYTES = 65536
_TOKENS = ("input", "cached", "tool", "output", "thoughts")


class GeminiSession(SessionReader[Memory]):
    new_memory = Memory

    def recorded_lines(self) -> Iterable[bytes | str]:
        """Older releases wrote one document: a header that holds all the messages."""
        if self.path.suffix == ".json":
            return [jsonlines.decode(jsonlines.read_bytes(self.path))]
        return super().recorded_lines()

    def events(self, row: Mapping[str, Any]) -> Iterator[Event]:
        if "id" in row:
            yield from self._message(row)
        elif "sessionId" in row or "$set" in row:
            if self.memory.session is None:
                self._header(row)
            for message in row.get("$set", row).get("messages", []):
                yield from self._message(message)
        elif not ("$patch" in row or "$rewindTo" in row):  # what these take back was done and paid for all the same
            self.unknown(next(iter(row), None))

    def _header(self, row: Mapping[str, Any]) -> None:
        memory, session = self.memory, self.hasher.name(row["sessionId"])
        if row.get("kind") == "subagent" and self.path.parent.name != "chats":
            memory.session, memory.agent = self.hasher.name(self.path.parent.name), session
            return
        memory.session, memory.interactive = session, row.get("kind") == "subagent"  # one alone promises nothing
        with contextlib.suppress(OSError):
            memory.workdir = (self.path.parent.parent / ".project_root").read_text(errors="replace").strip() or None

    def _message(self, message: Mapping[str, Any]) -> Iterator[Event]:
        memory, kind, text = self.memory, message["type"], _text(message.get("content"))
        memory.at = toolkit.parse_time(message["timestamp"])
        record, key = self.record(), self.hasher.name(message["id"])
        if kind == "user":
            yield from self._user(_HOOK_CONTEXT.sub("", text), message["content"], key)
        elif kind == "gemini":
            yield from self._reply(message, text, key)
        elif kind not in ("info", "warning", "error"):
            self.unknown(kind)
        elif memory.in_turn and (text == "Request cancelled." or text.startswith(API_ERROR)):
            memory.in_turn, memory.replied_at = False, None
            yield from record.failure("API error") if kind == "error" else [record.event("end", status="cancelled")]

    def _user(self, text: str, content: object, key: str) -> Iterator[Event]:
        memory = self.memory
        if text.startswith("<session_context>"):
            memory.hides_calls = False
        elif text and not text.startswith(_NOT_A_REQUEST):
            yield from self.end_at_reply()
            memory.in_turn = True
            if not self.is_hooked():  # a hook's turn has no id to match
                yield from self.record().prompt(MARK if holds_nudge(text) else "", key)
        elif text.startswith("System: "):  # Gemini itself makes the model go on
            memory.replied_at = None
        elif f"<hook_context>{MARK}" in str(content):
            yield self.record().event("nudge_seen")

    def _reply(self, message: Mapping[str, Any], text: str, key: str) -> Iterator[Event]:
        memory, tokens = self.memory, message.get("tokens")
        if tokens:
            count = {name: count_field(tokens.get(name)) for name in _TOKENS}
            used = {
                "input_tokens": count["input"] + count["tool"],
                "output_tokens": count["output"] + count["thoughts"],
                "cache_read_tokens": count["cached"],
            }
            # A session that is loaded from a file copies its messages, and keeps their ids.
            usage = self.record().event("usage", key, model=text_field(message.get("model")), **used)
            usage.origin = f"gemini:{key}:{memory.at}"
            yield usage
        if message.get("toolCalls"):
            memory.replied_at = None
            for call in message["toolCalls"]:
                yield from self._call(call)
        elif message.get("model"):  # else Gemini wrote it in the model's place
            memory.in_turn, memory.replied_at = True, memory.at if text else None

    def _call(self, call: Mapping[str, Any]) -> Iterator[Event]:
        memory, key, name, status = self.memory, self.hasher.name(call["id"]), str(call["name"]), call["status"]
        # A call that ends after its turn must not begin it again.
        ended_at = toolkit.parse_time(call["timestamp"]) if memory.in_turn and "timestamp" in call else None
        record, question = self.record(ended_at), f"{self.waits.prompt}file"
        args = self.hasher.args(without_description(call.get("args")))
        step = {"agent": memory.agent, "call": key, "name": name, "args": args}
        if status in ("success", "error", "cancelled"):
            result = _result(call)
            ok = status == "success" and not results.has_failed(result)
            yield record.event("tool", key, **step, result=self.hasher.step_result(results.steady(result)), ok=ok)
            if name == _QUESTION_TOOL:
                yield record.resume(question)
        else:
            yield record.event("tool_start", key, **step)
            if name == _QUESTION_TOOL:
                yield record.wait(question, "input", name)


def _result(call: Mapping[str, Any]) -> object:
    for part in call.get("result") or []:
        if response := part.get("functionResponse", {}).get("response"):
            return response.get("error") or response.get("output", response)
    return None


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content or ""]
    return "".join(part if isinstance(part, str) else part.get("text", "") for part in parts)


def holds_nudge(prompt: str) -> bool:
    """Other hooks' text may come first."""
    return any(line.startswith(MARK) for line in prompt.splitlines())


def last_message(path: Path) -> Mapping[str, Any]:
    """Other than mere information. Empty if there is none near the file's end."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = file.read(_TAIL_BYTES).splitlines()
    except OSError:
        return {}
    for line in reversed(lines):
        with contextlib.suppress(*jsonlines.MALFORMED):
            if (row := dict(jsonlines.loads(line)))["type"] != "info":
                return row
    return {}


def files_to_scan(path: Path) -> list[Path] | None:
    header = first_value(path)
    if not {"sessionId", "projectHash"} <= header.keys():  # an older release's, or damaged
        if not _FILE_NAME.fullmatch(path.name):
            return None
        return [] if path.with_name(f"{path.name}l").exists() else [path]  # a resume has copied it there
    if header.get("kind") == "subagent":
        sessions = (
            first_value(each)
            for each in path.parent.parent.glob("session-*.jsonl")
            if path.parent.name[:8] in each.name
        )
        return [] if any(each.get("sessionId") == path.parent.name for each in sessions) else [path]
    subagents = path.parent / str(header["sessionId"])
    return [path, *sorted(subagents.glob("*.jsonl"))] if subagents.parent == path.parent else [path]
