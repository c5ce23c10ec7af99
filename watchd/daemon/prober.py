"""Runs the probe that the engine ordered, and turns what it found into a reading or a check."""

from watchd.config.load import Config
from watchd.core.run import Check, Reading
from watchd.core.scrub import scrub
from watchd.daemon.engine import ProbeOrder
from watchd.httpclient import Http
from watchd.probes.commands import CannotRunError
from watchd.probes.outcome import check_outcome
from watchd.probes.progress import read_progress
from watchd.probes.reachable import is_reachable
from watchd.probes.site import Site


async def probe(order: ProbeOrder, config: Config, http: Http) -> Reading | Check:
    task = order.task
    confined_to = task.match.workdir if task.match and not task.workdir else None
    env = task.env | {"WATCHD_RUN": order.run, "WATCHD_TASK": order.task_name or ""}
    site = Site(order.directory, confined_to, config.folder, env, order.since, http)
    private = dict(config.secrets) | ({str(order.directory): "."} if len(str(order.directory or "")) > 1 else {})
    if order.probe == "outcome":
        status, missing = await check_outcome(task.outcome, site)
        return Check(order.at, order.stops, task.outcome_version, status, missing and scrub(missing, private))
    try:
        if order.probe == "reachable" and task.reachable:
            return Reading(order.at, float(await is_reachable(task.reachable, site)))
        assert task.progress
        return Reading(order.at, await read_progress(task.progress, site), version=task.progress_version)
    except CannotRunError as error:
        return Reading(order.at, error=scrub(str(error), private), version=task.progress_version)
