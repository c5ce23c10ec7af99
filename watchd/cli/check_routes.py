"""For `watchd check --live`: whether a task's nudge, interrupt or resume could reach an agent that has hooks."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

import psutil

from watchd.adapter import Adapter, BadInputError, HookAdapter, RunFacts
from watchd.adapter.flags import Flags
from watchd.config.load import Config
from watchd.config.service import Service
from watchd.system.processes import is_this_host
from watchd.tasks.matching import Match
from watchd.tasks.recovery import CAUSES, InterruptAction, NudgeAction, ResumeAction
from watchd.tasks.task import Task
from watchd.units import is_loopback

_KINDS: dict[type, str] = {NudgeAction: "nudge", InterruptAction: "interrupt", ResumeAction: "resume"}


def try_routes(task: Task, config: Config, adapters: Mapping[str, Adapter]) -> Iterator[tuple[str, bool, str]]:
    """For each such action: its name, whether it has a route, and what was found."""
    actions = {cause: kind for cause in CAUSES if (kind := _KINDS.get(type(task.recovery.action_for(cause))))}
    runtimes = _runtimes_of(task, config, adapters) if actions and task.mode == "recover" else []
    hooked = [each for each in runtimes if isinstance(each, HookAdapter)]
    for cause, kind in actions.items() if hooked else ():
        found = {it.title: _why_not(it, task, cause, kind, config) for it in hooked}
        text = "; ".join(
            f"no route to {title}: {why}" if why else f"it is set up for {title}" for title, why in found.items()
        )
        ok = not all(found.values()) or len(hooked) < len(runtimes)
        named = ok or (task.match and task.match.runtime)
        yield f"{kind} for {cause}", ok, text + ("" if named else ". If its agent is another, set `match.runtime`")


def hook_problems(adapter: HookAdapter, task: Task | None, service: Service) -> list[str]:
    """Why the hooks that are installed would not reach this daemon."""
    problems = list(adapter._hook_problems(task.directory if task else None))
    if endpoint := adapter._installed().endpoint():
        again = f"Run `watchd connect {adapter._dashed_name}`"
        if not _leads_here(endpoint.url, service):
            problems.append(f"its hook reports to {endpoint.url}, and not to {service.local_url}. {again}")
        elif service.auth and endpoint.token != service.auth.ingest_token:
            problems.append(f"its hook does not have the config's ingest token. {again}")
    return problems


def _runtimes_of(task: Task, config: Config, adapters: Mapping[str, Adapter]) -> list[Adapter]:
    """Those whose runs on this host may belong to the task."""
    match, service = task.match or Match(), config.settings
    if (match.host and not is_this_host(match.host)) or task.node not in (None, service.node):
        return []
    used = [it for name, it in adapters.items() if name in config.sources or is_connected(it)]
    if match.runtime is None:
        return used
    adapter = adapters[match.runtime]
    only_local = is_loopback(service.host) and not service.public_url
    return [adapter] if adapter in used or only_local else []


def is_connected(adapter: Adapter) -> bool:
    with contextlib.suppress(BadInputError, OSError):
        return isinstance(adapter, HookAdapter) and adapter._installed().is_connected()
    return False


def _leads_here(url: str, service: Service) -> bool:
    if url in (service.local_url, service.link_url) or service.is_shared:  # any node will do
        return True
    with contextlib.suppress(ValueError):
        address = urlsplit(url)
        return address.port == service.port and (is_loopback(address.hostname or "") or not is_loopback(service.host))
    return False


def _why_not(adapter: HookAdapter, task: Task, cause: str, kind: str, config: Config) -> str | None:
    if kind == "resume":
        return _why_no_resume(adapter, task, config)
    others = adapter._route_without_hooks(task.directory)
    if _reaches(adapter, task, cause, kind, others):
        return None
    if not _reaches(adapter, task, cause, kind, others | {"hooks": "yes"}):
        unlisted = others and adapter.name not in config.sources
        fix = f"List {adapter.name} under `sources`, or use another action" if unlisted else "Use another action"
        return f"a hook alone cannot deliver it, and no inbox would take it. {fix}"
    if not is_connected(adapter):
        return f"it is not connected. Run `watchd connect {adapter._dashed_name}`"
    if cause == "false_success" and task.hold <= task.settle:
        return "the agent is let go before its outcome is known. Make `hold` longer than `settle`"
    return ". ".join(hook_problems(adapter, task, config.settings)) or None


def _reaches(adapter: Adapter, task: Task, cause: str, kind: str, route: Mapping[str, str]) -> bool:
    """A false "Done" is a headless run's, unless the task says otherwise: a chat's turn is no claim."""
    stopped, wanted = cause in ("false_success", "failed"), (task.match or Match()).interactive
    kinds = [wanted] if wanted is not None else [False] if stopped else [False, True]
    runs = (RunFacts(id="check", route=route, interactive=it, stopped=stopped, ended=cause == "failed") for it in kinds)
    return any(adapter.route(run, kind) for run in runs)


def _why_no_resume(adapter: HookAdapter, task: Task, config: Config) -> str | None:
    interactive, plain = bool(task.match and task.match.interactive), Flags(with_value="", switches="", dropped="")
    run = RunFacts(id="check", route=plain.route([]), interactive=interactive, stopped=True)
    if (command := adapter.resume_command(run, "", 1)) is None:
        needs_source = not interactive and adapter.name not in config.sources
        return f"a resume needs {adapter.name} under `sources`" if needs_source else "such a run cannot be resumed"
    path = task.env.get("PATH") or _daemons_path(config.settings)
    if shutil.which(task.directory / command[0] if task.directory and "/" in command[0] else command[0], path=path):
        return None
    return (
        f"`{command[0]}` is not on the PATH that it would have ({path}). Give its full path as the source's `command`"
    )


def _daemons_path(service: Service) -> str:
    """A service seldom has the PATH of a shell. If none is running, this command's has to do."""
    with contextlib.suppress(psutil.Error):
        for each in psutil.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == service.port and each.pid:
                return psutil.Process(each.pid).environ().get("PATH", os.defpath)
    return os.environ.get("PATH", os.defpath)
