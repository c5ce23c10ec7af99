"""Turns an action's definition and a run's values into work to perform. The engine and every worker do it alike."""

import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from watchd.orders import ActionKind, Request, Work
from watchd.privacy.scrub import mask
from watchd.tasks.placeholders import fill, names_in
from watchd.tasks.recovery import ActionDefinition, CommandAction, HttpAction, InterruptAction, NudgeAction
from watchd.tasks.task import Task

Resume = Callable[[str, float], list[str]]  # is given a text and a budget


class CannotRenderError(Exception):
    """The argument is a reason code."""


def render_work(
    task: Task,
    action: ActionDefinition | None,
    values: Mapping[str, str],
    directory: Path | None,
    *,
    resume: Resume,
    secrets: Mapping[str, str],
) -> tuple[ActionKind, Work, str]:
    """The last is the action as people are shown it."""
    kind, work = _work(action, {**values, **({"workdir": str(directory)} if directory else {})}, resume)
    if work.command:
        if directory is None and (kind == "resume" or task.names_a_directory):
            raise CannotRenderError("no_workdir")
        # Whatever the command starts reports as this run, or as its retry.
        identity = {"WATCHD_RUN": values["run"], "WATCHD_RETRY_OF": values["run"], "WATCHD_TASK": values["task"]}
        work = replace(work, directory=directory, env=task.env | identity)
    # A run's directory stays out of notices; it is where the command runs, so "." says the same.
    return kind, work, _show(kind, _work(action, {**values, "workdir": "."}, resume)[1], secrets)


def _work(action: ActionDefinition | None, values: Mapping[str, str], resume: Resume) -> tuple[ActionKind, Work]:
    if action is None:
        raise CannotRenderError("action_changed")
    if isinstance(action, NudgeAction):
        return "nudge", Work(text=_text(action.nudge, values))
    if isinstance(action, InterruptAction):
        return "interrupt", Work(text=_text(action.interrupt, values))
    if isinstance(action, CommandAction):
        undo = action.undo and _arguments(action.undo, values)
        return "command", Work(command=_arguments(action.command, values), undo=undo)
    if isinstance(action, HttpAction):
        _text(action.http, values)
        # Dots are escaped too, so that a run called ".." cannot move up the path.
        url = fill(action.http, values, lambda value: quote(value, safe="").replace("..", "%2E%2E"))
        body = action.body and {key: _text(template, values) for key, template in action.body.items()}
        return "http", Work(request=Request(action.method, url, action.headers, body))
    return "resume", Work(command=resume(_text(action.resume, values), float(values["budget"])))


def _text(template: str, values: Mapping[str, str]) -> str:
    for name in names_in(template):
        if name not in values:
            raise CannotRenderError(f"no_{name}" if name in ("pid", "workdir") else "no_value")
    return fill(template, values)


def _arguments(templates: list[str], values: Mapping[str, str]) -> list[str]:
    arguments = [_text(template, values) for template in templates]
    for index, (template, argument) in enumerate(zip(templates, arguments, strict=True)):
        if argument.startswith("-") and not template.startswith("-") and "--" not in templates[:index]:
            raise CannotRenderError("unsafe_argument")
    return arguments


def _show(kind: ActionKind, work: Work, secrets: Mapping[str, str]) -> str:
    def line(command: list[str]) -> str:
        return shlex.join(mask(argument, secrets) for argument in command)

    if work.command:
        return line(work.command) + (f" (undo: {line(work.undo)})" if work.undo else "")
    if request := work.request:
        body = f" {json.dumps(request.body, ensure_ascii=False)}" if request.body else ""
        return mask(f"{request.method} {request.url}{body}", secrets)
    return mask(f'{kind} "{work.text}"', secrets)
