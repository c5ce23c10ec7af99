"""`watchd check --live`: tries each source, probe and channel once, the way the daemon would use it."""

import asyncio
import contextlib
import secrets
import sys
import time
import uuid
from dataclasses import dataclass

from watchd.adapter import Adapter, BadInputError, HookAdapter
from watchd.cli.check_routes import hook_problems, is_connected, try_routes
from watchd.config.channels import Channel
from watchd.config.load import Config
from watchd.notify.channels import UndeliveredError, send
from watchd.orders import Check, Probe, ProbeOrder, Reading
from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import mask, printable
from watchd.recovery.response import Notice
from watchd.system.httpclient import Http
from watchd.tasks.task import Task
from watchd.worker.probes.dispatch import Prober


@dataclass(frozen=True)
class LiveCheck:
    what: str
    ok: bool
    found: str


async def try_everything(config: Config) -> list[LiveCheck]:
    http, adapters = Http(), config.adapters(Redactor(secrets.token_bytes(32)))
    with contextlib.redirect_stdout(sys.stderr):  # a source may log what it skips
        checks = [await _source(adapters[name], config) for name in config.sources]
    for name, adapter in adapters.items():
        if isinstance(adapter, HookAdapter) and is_connected(adapter) and (said := await adapter._ask_about_hooks()):
            checks.append(LiveCheck(f"hooks of {name}", *said))
    kinds: tuple[Probe, ...] = ("outcome", "progress", "reachable")
    for name, task in config.catalog.tasks.items():  # one at a time: two tasks may share a directory
        checks += [await _probe(kind, name, task, config, http) for kind in kinds if getattr(task, kind)]
    for name, task in (config.catalog.tasks or {"defaults": config.catalog.defaults}).items():
        checks += [LiveCheck(f"task {name}, {it}", ok, text) for it, ok, text in try_routes(task, config, adapters)]
    sending = [
        _channel(f"owner {owner}, channel {number}", channel, http)
        for owner, channels in config.settings.owners.items()
        for number, channel in enumerate(channels, 1)
    ]
    checks += await asyncio.gather(*sending)
    await http.close()
    return [LiveCheck(each.what, each.ok, printable(mask(each.found, config.secrets))) for each in checks]


async def _source(adapter: Adapter, config: Config) -> LiveCheck:
    """Hooks that do not work are a failure only for a task that needs them."""
    problems, notes = await adapter.diagnose(time.time()), []
    if isinstance(adapter, HookAdapter):
        with contextlib.suppress(BadInputError, OSError):  # it is among the problems
            notes = hook_problems(adapter, None, config.settings)
    found = "; ".join(problems) or "it can be read"
    return LiveCheck(f"source {adapter.name}", not problems, found + "".join(f", but {note}" for note in notes[:1]))


async def _probe(kind: Probe, name: str, task: Task, config: Config, http: Http) -> LiveCheck:
    what, now = f"task {name}, {kind}", time.time()
    order = ProbeOrder(kind, "check", name, task.version_for(kind), task.directory, now, now, now)
    found = (await Prober(http).probe(order, config)).found
    where = " It was tried in `match.workdir` itself; runs may be below that." if task.directory != task.workdir else ""
    fix = f". Correct the task's `{kind}`, or its `workdir` or `env`.{where}"
    if isinstance(found, Check):
        if found.status == "error":
            return LiveCheck(what, False, f"{found.missing}{fix}")
        # With no run yet, a failing outcome is what a working check should find.
        return LiveCheck(what, True, f"it runs, and for now fails: {found.missing}" if found.missing else "it passes")
    assert isinstance(found, Reading)
    if found.error:
        return LiveCheck(what, False, found.error + fix)
    if kind == "reachable":
        up = bool(found.value)
        return LiveCheck(what, up, "up" if up else "down. Start the agent, or correct `reachable`.")
    return LiveCheck(what, True, "it can be read" if found.value is None else f"it reads {abs(found.value):g}")


async def _channel(what: str, channel: Channel, http: Http) -> LiveCheck:
    text = "This channel works. It was tried by `watchd check --live`."
    data = {"run": None, "task": None, "title": "A test from watchd", "summary": text, "text": text}
    try:
        await send(channel, Notice("test", "", data, f"msg_{uuid.uuid4().hex}", time.time()), http)
    except UndeliveredError as error:
        return LiveCheck(what, False, f"{error}. Check the channel's address and credentials.")
    return LiveCheck(what, True, "a test notice was accepted")
