"""`watchd run` without checks of its own: it reports to the daemon, and passes the exit status through."""

import contextlib
import json
from pathlib import Path

from watchd.adapter import Endpoint
from watchd.errors import BadInputError
from watchd.wrapper.account import CAPPED, say
from watchd.wrapper.job import Job
from watchd.wrapper.judge import Judge, ask
from watchd.wrapper.watching import watch


def report_to_daemon(job: Job, endpoint: Endpoint, config_path: Path | None) -> int:
    if job.task and _lacks_task(job.task, endpoint, config_path):
        say(f"there is no task `{job.task}`, so the run's outcome will not be checked")
    judge = Judge(endpoint, job)
    ending = watch(job, judge)
    if not judge.end(ending.event):
        say(f"the end of run {job.run} was not reported: {judge.reporter.trouble}")
    return CAPPED if ending.capped else ending.status


def _lacks_task(task: str, endpoint: Endpoint, config_path: Path | None) -> bool:
    """The daemon knows best. If it does not answer, the config may."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return not json.loads(ask(endpoint, "/v1/can-check", {"task": task}) or "")["has_task"]
    if config_path:
        from watchd.config.document import read_document, task_names

        with contextlib.suppress(BadInputError):
            return task not in task_names(read_document(config_path))
    return False
