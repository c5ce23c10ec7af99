"""For `watchd check`: how a task's cap would stop its runs, and what would keep it from that."""

from collections.abc import Iterator, Mapping

from watchd.adapter import Adapter, HookAdapter
from watchd.config.load import Config
from watchd.system.processes import is_this_host
from watchd.tasks.task import Task
from watchd.units import dollars, span


def lines(task: Task, config: Config, adapters: Mapping[str, Adapter]) -> Iterator[str]:
    if not (cap := task.cap):
        return
    limits = [f"{dollars(it)} a {each}" for each, it in (("run", cap.run_usd), ("day", cap.day_usd)) if it]
    limits += [f"{span(cap.duration)} of work"] if cap.duration else []
    yield f"cap: {', '.join(limits)}"
    for adapter in _runtimes_of(task, config, adapters) if task.mode == "recover" else ():
        if how := _how(adapter, task, config):
            yield f"a run of {adapter.name} is stopped by {how}"


def warnings(task: Task, config: Config, adapters: Mapping[str, Adapter]) -> Iterator[str]:
    if not task.cap:
        return
    if task.mode != "recover":
        yield "its cap stops a run only with `mode: recover`"
    if task is config.catalog.defaults and task.owner is None and task.mode != "observe":
        yield "it has no `owner`, so nobody is notified"
    for adapter in _runtimes_of(task, config, adapters):
        if task.mode == "recover" and not _how(adapter, task, config):
            yield f"watchd has no way to stop a run of {adapter.name} at its cap, unless `watchd run` starts it"
        unread = isinstance(adapter, HookAdapter) and adapter.name not in config.sources and not _has_workers(config)
        if unread and (task.cap.run_usd or task.cap.day_usd):
            yield f"hooks carry no tokens, so its cap may not see the cost: list {adapter.name} under `sources`"


def _runtimes_of(task: Task, config: Config, adapters: Mapping[str, Adapter]) -> list[Adapter]:
    named = task.match and task.match.runtime
    return [adapters[name] for name in ([named] if named else config.sources or ["native"])]


def _how(adapter: Adapter, task: Task, config: Config) -> str | None:
    elsewhere = task.match and task.match.host and not (is_this_host(task.match.host) or _has_workers(config))
    needs_a_signal = isinstance(adapter, HookAdapter) and "halt" not in adapter.answers
    return None if elsewhere and needs_a_signal and not config.settings.is_shared else adapter.how_a_cap_stops()


def _has_workers(config: Config) -> bool:
    return bool(config.settings.auth and config.settings.auth.workers)
