"""How `watchd run` starts a command, so that any agent in it reports to the command's run."""

from dataclasses import dataclass, field
from pathlib import Path

from watchd.adapter.base import Endpoint, adapter_classes
from watchd.privacy.redactor import Redactor


@dataclass
class Launch:
    command: list[str]
    env: dict[str, str]
    endpoint: Endpoint  # where the run's evidence goes
    run: str
    task: str | None
    folder: Path | None = None  # for files that last as long as the run. With one, agents get hooks for this run
    apart: bool = False  # the endpoint is not the daemon's, so what `watchd connect` installed must ignore the run
    hold_s: float = 60  # the longest that a stopping agent may be held
    notes: list[str] = field(default_factory=list)  # what the user should know before it starts


def prepare(launch: Launch) -> None:
    endpoint, env = launch.endpoint, launch.env
    ours = {"WATCHD_RUN": launch.run, "WATCHD_TASK": launch.task, "WATCHD_URL": endpoint.url}
    env |= {key: value for key, value in (ours | {"WATCHD_TOKEN": endpoint.token}).items() if value}
    env["WATCHD_COMMAND"] = Path(launch.command[0]).name
    adapters = [each(runtime, None, Redactor(b"")) for runtime, each in adapter_classes().items()]
    env |= {k: v for each in adapters for k, v in each.environment(endpoint, launch.run, launch.task, env).items()}
