"""`watchd check --live`: tries each source, probe and channel once, the way the daemon would use it."""

import asyncio
import contextlib
import glob
import secrets
import sys
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from watchd.adapter import Adapter, BadInputError, HookAdapter
from watchd.cli.check_routes import hook_problems, is_connected, try_routes
from watchd.config.channels import Channel
from watchd.config.load import Config
from watchd.notify.channels import send
from watchd.notify.errors import UndeliveredError
from watchd.orders import Check, Pins, Probe, ProbeOrder, Reading
from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import mask, printable
from watchd.recovery.response import Notice
from watchd.system.branch import branch_of
from watchd.system.httpclient import Http
from watchd.tasks.filling import Filler, UnusableValueError
from watchd.tasks.task import Task
from watchd.units import number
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
        _channel(f"owner {owner}, channel {position}", channel, http)
        for owner, channels in config.settings.owners.items()
        for position, channel in enumerate(channels, 1)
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
    """What needs a value that only a real run has is left out: with a made-up one, the answer would mean nothing."""
    what, now, directory = f"task {name}, {kind}", time.time(), task.directory or _first_match(task)
    if task.names_a_directory and directory is None:
        return LiveCheck(what, True, "it was not tried, as no directory matches `match.workdir` yet")
    fill = Filler(_values_without_a_run(name, task, directory), task.env)
    possible = [each for each in task.outcome if _can_be_filled(each, fill)]
    if not (possible if kind == "outcome" else _can_be_filled(getattr(task, kind), fill)):
        return LiveCheck(what, True, "it was not tried, as it needs a run's values")
    left_out = len(task.outcome) - len(possible) if kind == "outcome" else 0
    what += f" (without {left_out} of its checks, for lack of a run's values)" if left_out else ""
    task = task.but(outcome=possible)
    config = config.with_tasks({name: task})
    order = ProbeOrder(kind, "check", name, task.version_for(kind), directory, now, now, now, values=dict(fill.values))
    found = (await Prober(http).probe(order, config)).found
    tried_in = "`match.workdir` itself" if task.directory else directory
    where = f" It was tried in {tried_in}; runs may be below that." if directory != task.workdir else ""
    return _explain(what, kind, found, f". Correct the task's `{kind}`, or its `workdir` or `env`.{where}")


def _first_match(task: Task) -> Path | None:
    pattern = glob.escape(str(task.match.workdir)).replace("[*]", "*") if task.match and task.match.workdir else ""
    found = (Path(name).resolve() for name in sorted(glob.glob(pattern)))  # noqa: PTH207 (the pattern is absolute)
    return next((each for each in found if each.is_dir() and task.covers(each)), None)


def _values_without_a_run(name: str, task: Task, directory: Path | None) -> dict[str, str]:
    values = {"task": name, "date": datetime.now(UTC).astimezone(task.zone).isoformat(timespec="seconds")}
    values |= {f"label.{key}": value for key, value in (task.match.labels if task.match else {}).items()}
    return values | ({"branch": branch} if directory and (branch := branch_of(directory)) else {})


def _can_be_filled(definition: BaseModel, fill: Filler) -> bool:
    try:
        for each in getattr(definition, "milestones", [definition]):
            fill.probe(each)
    except UnusableValueError:
        return False
    return True


def _explain(what: str, kind: Probe, found: Check | Reading | Pins, fix: str) -> LiveCheck:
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
    return LiveCheck(what, True, "it can be read" if found.value is None else f"it reads {number(abs(found.value))}")


async def _channel(what: str, channel: Channel, http: Http) -> LiveCheck:
    text = "This channel works. It was tried by `watchd check --live`."
    data = {"run": None, "task": None, "title": "A test from watchd", "summary": text, "text": text}
    try:
        await send(channel, Notice("test", "", data, f"msg_{uuid.uuid4().hex}", time.time()), http)
    except UndeliveredError as error:
        advice = "" if error.needs_setup or error.final else " Check the channel's address and credentials."
        return LiveCheck(what, False, f"{error}.{advice}")
    return LiveCheck(what, True, "a test notice was accepted")
