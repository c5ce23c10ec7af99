"""Heartbeats and built-in cron jobs: a run apart, which is no task's progress, claim or spending.

Each heartbeat is a turn, so that two which take the same steps are no loop. But those steps are no progress either:
a turn is marked as routine until it does or says something that the ones before it did not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from watchd.adapter import Event, toolkit

from .turns import KEPT, Prompt, TurnEnding, Turns, called, text_in

REPORT_TOOL = "heartbeat_respond"
_NOTHING_TO_REPORT = ("HEARTBEAT_OK", "NO_REPLY")
_NEWS = "news"

# By run, the hashes of what its latest turns did and said. They end in `_NEWS` if the last turn added any.
Routines = dict[str, list[str]]


@dataclass
class Chores(Turns):
    routines: Routines

    @property
    def run(self) -> str:
        return self.memory.run or f"{self.session.id}:chores"

    def prompt(self, prompt: Prompt) -> Iterator[Event]:
        self.memory.run = f"{self.session.store}:chores" if prompt.is_heartbeat and self._is_isolated else None
        earlier = self.routines.pop(self._name, None)
        self.routines[self._name] = [each for each in earlier or () if each != _NEWS]
        for name in list(self.routines)[:-KEPT]:
            del self.routines[name]
        yield self._describe(routine=earlier is not None and _NEWS not in earlier, heartbeat=prompt.is_heartbeat)
        yield from self.begin()

    def reply(self, message: Mapping[str, Any]) -> Iterator[Event]:
        if not self.memory.open:
            yield self.event("resume")
        yield from super().reply(message)
        calls = [called(block) for block in message["content"] if block["type"] == "toolCall"]
        for name, report in calls:
            if name == REPORT_TOOL and isinstance(report, dict) and report.get("outcome") != "no_change":
                yield from self._note(report)
        text = text_in(message["content"])
        if self.memory.ending == "ok" and text and not any(word in text for word in _NOTHING_TO_REPORT):
            yield from self._note(self.hasher.result(text))

    def result(self, message: Mapping[str, Any]) -> Iterator[Event]:
        for step in super().result(message):
            if step.name != REPORT_TOOL:
                yield from self._note([step.name, step.args, step.result])
            yield step

    def stop(self, ending: TurnEnding) -> Event:
        """However it ended: nothing was promised, and the next one comes by itself."""
        stop = super().stop(ending)
        return Event(run=stop.run, kind="idle", at=stop.at, origin=f"{self.memory.prompt_row}:{stop.at}:idle")

    def forget_routine(self) -> None:
        """Someone is using the session, so its heartbeats have not been running unattended."""
        self.routines.pop(self._name, None)

    @property
    def _name(self) -> str:
        return self.hasher.name(self.run)

    @property
    def _is_isolated(self) -> bool:
        """With `isolatedSession`, each heartbeat has a new session. In the older index, only the latest has a key."""
        session = self.session
        return bool(session.store) and (session.key.endswith(":heartbeat") or not (session.key or session.status))

    def _describe(self, *, routine: bool, heartbeat: bool = False) -> Event:
        return self.event(
            "start",
            labels={"chore": "heartbeat"} if heartbeat else None,
            interactive=True,
            evidence=f"OpenClaw session {self.session.id}",
            route={toolkit.ROUTINE: "yes" if routine else ""},
            reports_steps=True,
        )

    def _note(self, done: object) -> Iterator[Event]:
        known, mark = self.routines.setdefault(self._name, []), self.hasher.exact(done, size=4)
        if mark not in known:
            if _NEWS not in known:
                yield self._describe(routine=False)
            known[:] = [*[each for each in known if each != _NEWS][-KEPT:], mark, _NEWS]
