import time
from collections.abc import Iterator
from pathlib import Path

import click

from watchd.cli.options import config_option, echo_json, json_option, required
from watchd.config.load import load_config
from watchd.core.actions import FAILING
from watchd.core.definitions import FileOutcome, GitProgress
from watchd.core.task import Task
from watchd.core.units import span


@click.command()
@config_option
@json_option
def check(config_path: Path | None, as_json: bool) -> None:
    """Validate a config, and point out what is valid but probably not meant."""
    path = required(config_path)
    tasks = load_config(path).catalog.tasks
    warnings = [f"{name}: {warning}" for name, task in tasks.items() for warning in _warnings(task)]
    firings = {name: task.schedule.preview(time.time()) for name, task in tasks.items() if task.schedule}
    if as_json:
        echo_json({"config": str(path), "tasks": list(tasks), "warnings": warnings, "firings": firings})
        return
    click.echo(f"{path} is valid.")
    for name, task in tasks.items():
        checks = f"{len(task.outcome)} outcome check{'s' * (len(task.outcome) != 1)}"
        click.echo(f"  {name}: mode {task.mode}, window {span(task.window)}, {checks}, owner {task.owner or 'none'}")
        if name in firings:
            click.echo(f"    next firings: {', '.join(firings[name])}")
    for warning in warnings:
        click.echo(f"Warning: {warning}")


def _warnings(task: Task) -> Iterator[str]:
    acts = any(task.recovery.action_for(state) for state in FAILING)
    relative = any(isinstance(each, FileOutcome) and not each.file.startswith(("/", "~")) for each in task.outcome)
    if (relative or isinstance(task.progress, GitProgress)) and not (
        task.workdir or (task.match and task.match.workdir)
    ):
        yield "its file or git probe has no directory, so it will be uncertain: set `workdir` or `match.workdir`"
    if not task.outcome:
        yield "it has no `outcome`, so its runs can end but never be complete"
    if task.owner is None and task.mode != "observe":
        yield "it has no `owner`, so nobody is notified"
    if acts and task.mode == "notify":
        yield "its recovery runs only with `mode: recover`"
