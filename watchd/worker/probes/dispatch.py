"""Runs the probe that the engine ordered, and turns what it found into a reading or a check."""

import structlog

from watchd.config.load import Config
from watchd.engine.effects import ProbeOrder
from watchd.orders import Check, Pins, Reading
from watchd.privacy.scrub import scrub
from watchd.system.commands import CannotRunError
from watchd.system.httpclient import Http
from watchd.worker.probes.context import ProbeContext
from watchd.worker.probes.outcome import check_outcome
from watchd.worker.probes.pins import read_pins
from watchd.worker.probes.progress import read_progress
from watchd.worker.probes.reachable import is_reachable

log = structlog.get_logger()


async def probe(order: ProbeOrder, config: Config, http: Http) -> Reading | Check | Pins:
    """It always answers: the engine orders no second probe while it waits for the first."""
    task = order.task
    confined_to = task.match.workdir if task.match and not task.workdir else None
    env = task.env | {"WATCHD_RUN": order.run, "WATCHD_TASK": order.task_name or ""}
    pins = order.pins.digests if order.pins else {}
    context = ProbeContext(order.directory, confined_to, config.folder, env, order.since, http, order.started_at, pins)
    private = dict(config.secrets) | ({str(order.directory): "."} if len(str(order.directory or "")) > 1 else {})
    try:
        return await _look(order, context, private)
    except CannotRunError as error:
        why = scrub(str(error), private)
    except Exception as error:
        why = f"the probe failed with {type(error).__name__}"
        log.error("probe_failed", run=order.run, probe=order.probe, error=type(error).__name__)
    if order.probe == "outcome":
        return Check(order.at, order.stops, task.outcome_version, "error", why)
    if order.probe == "pins":
        return Pins(task.outcome_version, {})
    return Reading(order.at, error=why, version=task.progress_version)


async def _look(order: ProbeOrder, context: ProbeContext, private: dict[str, str]) -> Reading | Check | Pins:
    task = order.task
    if order.probe == "outcome":
        outcome = await check_outcome(task.outcome, context)
        missing = outcome.missing and scrub(outcome.missing, private)
        rubric = "+".join(each.rubric for each in outcome.judgements) or None
        confidence = min((each.confidence for each in outcome.judgements), default=None)
        return Check(order.at, order.stops, task.outcome_version, outcome.status, missing, rubric, confidence)
    if order.probe == "pins":  # an edit elsewhere in the outcome keeps what was seen before
        return Pins(task.outcome_version, await read_pins(task.pins, context) | dict(context.pins))
    if order.probe == "reachable" and task.reachable:
        return Reading(order.at, float(await is_reachable(task.reachable, context)))
    assert task.progress
    found = await read_progress(task.progress, context)
    if isinstance(found, str):
        return Reading(order.at, content=found, version=task.progress_version)
    return Reading(order.at, found, version=task.progress_version)
