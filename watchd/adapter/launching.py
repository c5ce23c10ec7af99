"""How `watchd run` starts a command, so that any agent in it reports to the command's run."""

from dataclasses import dataclass, field
from pathlib import Path

from watchd.adapter.base import Endpoint, adapter_classes
from watchd.adapter.hook_adapter import HookAdapter
from watchd.adapter.wrapping import HOOKS_VARIABLE, mark_of, variable_for
from watchd.privacy.redactor import Redactor

_OTLP, _DEFAULT_URL = "OTEL_EXPORTER_OTLP_", "http://127.0.0.1:7318"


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

    @property
    def program(self) -> str:
        return Path(self.command[0]).name


def prepare(launch: Launch) -> None:
    """Changes its command and environment, and adds its notes."""
    endpoint, env, inherited = launch.endpoint, launch.env, dict(launch.env)
    # Inside another `watchd run` with the same endpoint, that one's hooks serve this run too.
    same_endpoint = inherited.get("WATCHD_URL") == endpoint.url
    if not same_endpoint and (env.pop(HOOKS_VARIABLE, "") or launch.apart):
        _drop_watchds_exporter(env)
    ours = {"WATCHD_RUN": launch.run, "WATCHD_TASK": launch.task, "WATCHD_URL": endpoint.url}
    ours |= {"WATCHD_TOKEN": endpoint.token, HOOKS_VARIABLE: str(launch.folder or "")}
    env |= {key: value for key, value in ours.items() if value} | {"WATCHD_COMMAND": launch.program}
    adapters = [each(runtime, None, Redactor(b"")) for runtime, each in adapter_classes().items()]
    env |= {k: v for each in adapters for k, v in each.environment(endpoint, launch.run, launch.task, env).items()}
    hooked = [each for each in adapters if isinstance(each, HookAdapter)]
    for adapter in hooked:
        variable = variable_for(adapter.program)
        mark = adapter._join(launch, mark_of(inherited.get(variable)) if same_endpoint else "")
        env[variable] = mark + env.get(variable, "")
    if launch.folder and all(launch.program != each.program for each in hooked):
        named = {Path(word).name for word in " ".join(launch.command).split()}  # as in `sh -c 'claude ...'`
        launch.notes += [
            f"{each.title} gets no nudge when it stops, as the command does not begin with `{each.program}`."
            for each in hooked
            if each.program in named
        ]
        launch.notes += [
            f"The daemon sees its cost only if `watchd connect {each._dashed_name}` has been run."
            for each in hooked
            if each.program in named and not launch.apart
        ]


def _drop_watchds_exporter(env: dict[str, str]) -> None:
    """One that sends to another engine of watchd's would be taken for the user's own, and left as it is."""
    if env.get(f"{_OTLP}ENDPOINT") == env.get("WATCHD_URL", _DEFAULT_URL):
        for name in ("ENDPOINT", "PROTOCOL", "HEADERS"):
            env.pop(_OTLP + name, None)
