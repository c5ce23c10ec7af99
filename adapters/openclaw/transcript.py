"""Reads the rows of one transcript, and gives each message to its run: the session's own, or that of its chores."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from watchd.adapter import Event, toolkit
from watchd.adapter.jsonlines import MALFORMED, loads, text_field

from .chores import Chores
from .ledger import Ledger
from .turns import Prompt, Turns

_VERSIONS = (None, 1, 2, 3, 4)  # the first had no number


@dataclass
class OpenClawTranscript:
    main: Turns
    chores: Chores
    ledger: Ledger
    skipped: int = 0

    @property
    def runs(self) -> tuple[Turns, Turns]:
        return self.main, self.chores

    @property
    def current(self) -> Turns:
        """The run that the latest messages, and so the session's status in the index, belong to."""
        return self.chores if self.main.memory.chore else self.main

    def read(self, line: bytes | str, before: Callable[[float], Iterable[Event]] = lambda _: ()) -> list[Event]:
        """`before` is given a message's date, and adds what happened until then."""
        events: list[Event] = []
        try:
            if line.strip():
                events += self._events(loads(line), before)  # keeps what came before a fault, as the memory has
        except MALFORMED:
            self.skipped += 1
            self.main.memory.damaged = True
        return events

    def _events(self, row: Mapping[str, Any], before: Callable[[float], Iterable[Event]]) -> Iterator[Event]:
        main, memory = self.main, self.main.memory
        if row["type"] == "session":
            memory.workdir = text_field(row.get("cwd"))
            if row.get("version") not in _VERSIONS:
                memory.unknown = f"unknown transcript version {main.hasher.text(str(row.get('version')))[:10]}"
        if memory.unknown:
            main.row, main.at, memory.at = main.session.id, 0, toolkit.parse_time(row["timestamp"])
            start = main.start({}, interactive=False)
            start.at = memory.at
            yield start
        elif row["type"] == "message":
            message, at = row["message"], toolkit.parse_time(row["timestamp"])
            name = str(row.get("id") or toolkit.version_of(message))  # the first version's rows have no id
            readers = {"user": self._prompt, "assistant": self._reply, "toolResult": self._result}
            if read := readers.get(message["role"]):
                yield from before(at)
                for turns in self.runs:
                    turns.row, turns.at = name, at
                yield from read(message)
                memory.damaged = False

    def _prompt(self, message: Mapping[str, Any]) -> Iterator[Event]:
        prompt, main, chores = Prompt.of(message), self.main, self.chores
        is_chore = prompt.is_heartbeat or bool(prompt.cron and prompt.cron[1] in self.ledger.built_in_jobs)
        awaited = chores.memory.open and chores.memory.has_work_out and not main.memory.open
        if prompt.is_wake_up and awaited and not is_chore:
            yield from chores.go_on(prompt)
            return
        yield from self._end_chore()
        main.memory.chore = is_chore
        if not (is_chore or prompt.is_wake_up):
            chores.forget_routine()
        yield from self.current.prompt(prompt)

    def _reply(self, message: Mapping[str, Any]) -> Iterator[Event]:
        if message.get("provider") == "openclaw":
            return  # a copy of something that was delivered, not the model's word
        main, chore = self.main.memory, self.chores.memory
        chore_is_over = not chore.open or (chore.ending == "ok" and not chore.subagents)
        if main.chore and chore_is_over and main.subagents:  # it answers a report, which has no row
            yield from self._end_chore()
            main.chore = False
        yield from self.current.reply(message)

    def _result(self, message: Mapping[str, Any]) -> Iterator[Event]:
        return self.current.result(message)

    def _end_chore(self) -> Iterator[Event]:
        if self.chores.memory.open:
            yield self.chores.stop("ok")
