"""Claude Code's hook route. A stop becomes a claim only once the user's own Stop hooks have let it pass."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from watchd.adapter import Event, Hook, Intake, Message, toolkit
from watchd.adapter.bounded import Recent
from watchd.adapter.hook import SESSIONS
from watchd.adapter.hook_route import HOLD, POLL_S, HookRoute
from watchd.adapter.jsonlines import MALFORMED, text_field
from watchd.adapter.wrapping import run_of

from .hooks import ClaudeHooks, is_paused
from .other_hooks import OtherHooks
from .records import LONGEST_HOOK_S, OTHER_HOOKS, WAITS, record_of

_WRITE_S = 0.25  # Claude Code writes its transcript in batches
_SLOW_S = 1  # the run is then shown as waiting
# How long the agent is held for them, in case one runs in the background. An open session can be nudged later.
_HOLD_S, _INTERACTIVE_HOLD_S = 45, 5


@dataclass
class _Stop:
    hook: Hook
    watch: asyncio.Task[None]
    held_until: float


class ClaudeRoute(HookRoute):
    def __init__(self, adapter: ClaudeHooks, intake: Intake) -> None:
        super().__init__(adapter, intake)
        self._claude = adapter
        self._stops: Recent[tuple[str, int | None], _Stop] = Recent(SESSIONS)  # those not yet committed
        self._halts: Recent[str, Message] = Recent(SESSIONS)  # by session, those that are to be said again

    async def _take(self, request: Request, hook: Hook) -> Response:
        run, over = run_of(hook.session, hook.wrapping), _follows_a_turn(hook)
        goes_on = hook.name != "Notification" and not hook.payload.get("agent_id")
        if (over or goes_on) and (earlier := self._stops.pop((run, hook.pid))):
            earlier.watch.cancel()
            if over:  # also after a block, as Claude Code overrules a hook that blocks again and again
                await self._commit(earlier.hook)
        if not _can_watch(hook):
            halt = None if hook.name.startswith("PostToolUse") else self._halts.pop(hook.session)
            reply = await super()._take(request, hook)
            again = halt and hook.name in ("PostToolBatch", "PreToolUse")  # older versions have no hook for a batch
            return JSONResponse(self._adapter._answer(hook, halt, at_stop=False)) if halt and again else reply
        hook.at, hold_s = time.time(), _INTERACTIVE_HOLD_S if self._adapter.is_interactive(hook) else _HOLD_S
        watch = asyncio.create_task(self._watch(run, hook))
        self._stops.put((run, hook.pid), _Stop(hook, watch, time.monotonic() + hold_s))
        return await self._hold(run, hook)

    async def _hold(self, run: str, hook: Hook) -> Response:
        stop = self._stops.get((run, hook.pid))
        if stop is None or stop.watch.done():
            return await super()._hold(run, hook)
        await asyncio.wait([stop.watch], timeout=POLL_S)
        return JSONResponse({HOLD: run}) if stop.watch.done() or time.monotonic() < stop.held_until else Response()

    async def _deliver(self, hook: Hook, message: Message, *, at_stop: bool) -> Response:
        """After a structured answer, Claude Code ignores what a Stop hook says. It still reads its inbox."""
        if message.kind != "nudge" and hook.name == "PostToolUseFailure":  # it ignores a halt from this hook
            self._halts.put(hook.session, message)
        session = self._claude.structured.get(message.run) if at_stop else None
        if session is None or message.kind == "halt":
            return await super()._deliver(hook, message, at_stop=at_stop)
        with contextlib.suppress(OSError):  # the incident then shows a message that was never seen
            await self._claude.push({"inbox": str(hook.pid)}, replace(message, run=session))
            await asyncio.sleep(_WRITE_S)
        return Response()

    async def _watch(self, run: str, hook: Hook) -> None:
        with contextlib.suppress(toolkit.UnavailableError, toolkit.TooManyRunsError):  # the next hook tries again
            if await self._is_blocked(run, hook):
                hook.at = None  # if it becomes a claim after all, that is after the block
                await self._send(record_of(run).resume(WAITS.background))
            else:
                await self._commit(hook)
                self._stops.pop((run, hook.pid))

    async def _is_blocked(self, run: str, hook: Hook) -> bool:
        """As with a transcript that cannot be read, one that hangs shows no block."""
        with contextlib.suppress(toolkit.threads.HungError):
            return await self._await_other_hooks(run, hook)
        return False

    async def _await_other_hooks(self, run: str, hook: Hook) -> bool:
        assert hook.pid and hook.at
        transcript, project = Path(hook.payload["transcript_path"]), text_field(hook.payload.get("cwd"))
        home, told, began = self._adapter.home, False, time.monotonic()
        look = partial(toolkit.paths.call, purpose=("stop", hook.pid))
        read_settings = partial(OtherHooks, hook.pid, transcript, home, Path(project) if project else None)
        others = await look(project or home, read_settings)
        running = await look(transcript, others.are_running)
        while time.monotonic() < began + LONGEST_HOOK_S:
            await asyncio.sleep(_WRITE_S)
            if result := await look(transcript, others.result):
                return result == "blocked"
            ran, running = running, await look(transcript, others.are_running)
            if not (ran or running):
                break
            if running and not told and time.monotonic() > began + _SLOW_S:
                told = True
                await self._send(record_of(run, hook.at).wait(WAITS.background, "background", OTHER_HOOKS))
        return False

    async def _send(self, event: Event) -> None:
        await self._intake.accept(self._adapter, [event], local=True)


def _follows_a_turn(hook: Hook) -> bool:
    return hook.name in ("SessionEnd", "UserPromptSubmit") or hook.payload.get("notification_type") == "idle_prompt"


def _can_watch(hook: Hook) -> bool:
    """It must be a stop on this host, from the script, whose agent has not gone on without an answer."""
    here = hook.name == "Stop" and hook.local and hook.pid and hook.host and not hook.at
    with contextlib.suppress(*MALFORMED):
        return bool(here and hook.payload["transcript_path"].endswith(".jsonl") and not is_paused(hook.payload))
    return False
