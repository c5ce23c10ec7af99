"""Runs the probe that the engine ordered, as this host's config defines it."""

import asyncio
import secrets
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import structlog

from watchd.adapter import Adapter
from watchd.config.load import Config
from watchd.orders import Check, Pins, ProbeOrder, ProbeResult
from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import scrub
from watchd.system import paths
from watchd.system.branch import branch_of
from watchd.system.commands import CannotRunError
from watchd.system.httpclient import Http
from watchd.system.threads import HungError
from watchd.tasks.filling import Filler, UnusableValueError
from watchd.tasks.offers import TypedTask
from watchd.tasks.probes import CommandReachable, Reachable
from watchd.tasks.task import Task
from watchd.tasks.values import variables
from watchd.worker.probes.command_queue import AT_ONCE, CommandQueue
from watchd.worker.probes.context import ProbeContext
from watchd.worker.probes.http import get
from watchd.worker.probes.outcome import check_outcome
from watchd.worker.probes.pins import read_pins
from watchd.worker.probes.progress import read_progress

log = structlog.get_logger()

_MISMATCH = {
    False: "this check is defined differently in the daemon's config and on the run's host, or has just been changed",
    True: "the config on the run's host does not define this check for the task",
}


class Prober:
    def __init__(
        self, http: Http, commands: CommandQueue | None = None, adapters: Mapping[str, Adapter] | None = None
    ) -> None:
        self._http, self._commands, self._adapters = http, commands or CommandQueue(), adapters or {}
        self._slots: dict[tuple[str | None, str, bool], asyncio.Semaphore] = {}
        self._key = secrets.token_bytes(32)  # for the alias of a branch, which nothing is compared with

    async def probe(self, order: ProbeOrder, config: Config) -> ProbeResult:
        """It always answers: the engine orders no second probe while it waits for the first."""
        task, private = (
            config.catalog.tasks.get(order.task or "", config.catalog.defaults),
            config.private_for(order.directory),
        )
        context, branch = self._context(order, task, config), None
        try:
            if order.runtime:
                up = await self._adapters[order.runtime].is_up()
                return order.answer(None if up is None else float(up))
            async with context.slots:
                await _require_answer(order)
                branch = await _present_branch(context)
                result = await _look(order, task, _with_values(context, order, branch), private)
                if isinstance(result.found, Check) and result.found.status != "pass":
                    await _require_answer(order)  # it may have failed because the directory hung meanwhile
        except HungError:
            result = order.answer(None, "the working directory does not answer")
            if isinstance(result.found, Check):
                result = replace(result, found=replace(result.found, hung=True))
        except (CannotRunError, UnusableValueError) as error:
            result = order.answer(None, scrub(str(error), private))
        except Exception as error:
            log.error("probe_failed", run=order.run, probe=order.probe, error=type(error).__name__)
            result = order.answer(None, f"the probe failed with {type(error).__name__}")
        shown = branch and Redactor(self._key, config.secrets).name(branch)
        return replace(result, host=socket.gethostname(), branch=shown)

    def _context(self, order: ProbeOrder, task: Task, config: Config) -> ProbeContext:
        is_its_own = task.workdir is not None and task.workdir == order.directory
        return ProbeContext(
            workdir=order.directory,
            confined_to=task if task.names_a_directory and not is_its_own else None,
            config_folder=config.folder,
            env=task.env,
            since=order.started_at if isinstance(task, TypedTask) else order.since,  # in whichever turn it was done
            http=self._http,
            started_at=order.started_at,
            pins=order.pins,
            first_directory=order.first_directory,
            task=order.task,
            urgent=order.urgent,
            run_host=order.run_host,
            commands=self._commands,
            slots=self._slots.setdefault((order.task, order.probe, order.urgent), asyncio.Semaphore(AT_ONCE)),
        )


async def _require_answer(order: ProbeOrder) -> None:
    """Also for a probe that reads no file: what it finds of an agent whose directory hangs proves nothing."""
    if order.directory:
        await paths.require_answer(order.directory)


async def _present_branch(context: ProbeContext) -> str | None:
    if context.workdir:
        with suppress(CannotRunError):  # a probe that needs the directory will say what is wrong with it
            return await context.in_thread("the branch", lambda: branch_of(context.directory()))
    return None


def _with_values(context: ProbeContext, order: ProbeOrder, branch: str | None) -> ProbeContext:
    values = {"run": order.run, "task": order.task or ""} | order.values | ({"branch": branch} if branch else {})
    # As for an action, the task's `env` may set any variable but these two.
    env = variables(values) | dict(context.env) | {"WATCHD_RUN": values["run"], "WATCHD_TASK": values["task"]}
    return replace(context, env=env, fill=Filler(values, context.env))


async def _look(order: ProbeOrder, task: Task, context: ProbeContext, private: dict[str, str]) -> ProbeResult:
    if order.version != task.version_for(order.probe):
        raise CannotRunError(_MISMATCH[task.version_for(order.probe) is None])
    if order.probe == "outcome":
        found = await check_outcome(task.outcome, context)
        missing = found.missing and scrub(found.missing, private)
        rubric = "+".join(each.rubric for each in found.judgements) or None
        confidence = min((each.confidence for each in found.judgements), default=None)
        check = Check(order.at, order.stops, order.version, found.status, missing, rubric, confidence, found.judged)
        return ProbeResult(order, check)
    if order.probe == "pins":  # an edit elsewhere in the outcome keeps what was seen before
        return ProbeResult(order, Pins(order.version, await read_pins(task.pins, context) | order.pins))
    if order.probe == "progress" and task.progress:
        return order.answer(await read_progress(context.fill.probe(task.progress), context))
    if task.reachable:
        return order.answer(float(await _is_reachable(context.fill.probe(task.reachable), context)))
    return order.answer(None)


async def _is_reachable(definition: Reachable, context: ProbeContext) -> bool:
    if isinstance(definition, CommandReachable):
        status, _ = await context.run(definition.command, definition.timeout)
        return status == 0
    try:
        status = (await get(definition, context, limit=1)).status
    except CannotRunError as error:
        if getattr(error.__cause__, "needs_setup", False):  # a proxy or a certificate says nothing of the agent
            raise
        return False
    if status in (401, 403, 407, 429):  # something answers, but will not say whether the agent does
        raise CannotRunError(f"the probe was refused with {status}")
    return status < 400
