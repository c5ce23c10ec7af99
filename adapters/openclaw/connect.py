"""OpenClaw needs no change. Connecting works out the settings that watchd needs, and tries them."""

import contextlib
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from watchd.adapter import BadInputError

from .files import MALFORMED, UnreadableError
from .ledger import read_ledger
from .settings import OpenClawSettings
from .storage import Agent, agent_folders

_DEFAULT_PORT = 18789


def connect(home: Path, settings: OpenClawSettings | None) -> Iterator[str]:
    if not any((home / name).exists() for name in ("openclaw.json", "agents", "state")):
        raise BadInputError(f"{home} is not an OpenClaw home: run OpenClaw once, or give --home")
    try:
        sessions = sum(len(Agent(folder, 0).sessions(time.time())) for folder in agent_folders(home))
        jobs = read_ledger(home, time.time())
    except UnreadableError as error:
        raise BadInputError(f"{home} cannot be read: {error}. watchd must run as OpenClaw's user") from None
    yield f"{home} can be read, and holds {sessions} session{'s' * (sessions != 1)}. Nothing in it was changed."
    if names := sorted(name for job, name in jobs.job_names.items() if job not in jobs.built_in_jobs):
        yield f"Cron jobs, for `match: {{labels: {{job: NAME}}}}`: {', '.join(names)}"
    log = _setting(home, "logging", "file")
    if (
        settings
        and settings.home == home.resolve()
        and settings.gateway
        and (not log or "log" in settings.model_fields_set)
    ):
        yield "watchd's config lists it already."
    else:
        gateway = f"http://127.0.0.1:{_setting(home, 'gateway', 'port') or _DEFAULT_PORT}"
        keys = {"home": str(home), "gateway": gateway} | ({"log": log} if log else {})
        yield "Put this in watchd's config, and restart watchd:\n\nsources:\n  openclaw:"
        yield from (f"    {key}: {json.dumps(value)}" for key, value in keys.items())
    program = (settings or OpenClawSettings()).command[0]
    if not shutil.which(program):
        yield f"\n`{program}` was not found, and nudges need it: set `command` under `sources.openclaw`."


def _setting(home: Path, section: str, key: str) -> Any:
    """None also for a config that uses JSON5's extras."""
    with contextlib.suppress(OSError, *MALFORMED):
        return json.loads((home / "openclaw.json").read_bytes())[section][key]
    return None
