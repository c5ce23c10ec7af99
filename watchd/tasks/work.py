"""Turns an action's definition and a run's values into work to perform. The engine and every worker do it alike."""

import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from watchd.orders import ActionKind, Request, Work
from watchd.privacy.scrub import mask
from watchd.tasks.filling import Filler, UnusableValueError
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

    def work_with(more: Mapping[str, str]) -> tuple[ActionKind, Work]:
        try:
            return _work(action, Filler({**values, **more}, task.env, for_action=True), resume)
        except UnusableValueError as error:
            raise CannotRenderError(error.code) from None

    kind, work = work_with({"workdir": str(directory)} if directory else {})
    if work.command:
        if directory is None and (kind == "resume" or task.names_a_directory):
            raise CannotRenderError("no_workdir")
        # Whatever the command starts reports as this run, or as its retry.
        identity = {"WATCHD_RUN": values["run"], "WATCHD_RETRY_OF": values["run"], "WATCHD_TASK": values["task"]}
        work = replace(work, directory=directory, env=task.env | identity)
    # A run's directory stays out of notices; it is where the command runs, so "." says the same.
    return kind, work, _show(kind, work_with({"workdir": "."})[1], secrets)


def _work(action: ActionDefinition | None, fill: Filler, resume: Resume) -> tuple[ActionKind, Work]:
    if action is None:
        raise CannotRenderError("action_changed")
    if isinstance(action, NudgeAction):
        return "nudge", Work(text=fill.text(action.nudge))
    if isinstance(action, InterruptAction):
        return "interrupt", Work(text=fill.text(action.interrupt))
    if isinstance(action, CommandAction):
        undo = action.undo and fill.command(action.undo)
        return "command", Work(command=fill.command(action.command), undo=undo)
    if isinstance(action, HttpAction):
        body = action.body and {key: fill.text(template) for key, template in action.body.items()}
        return "http", Work(request=Request(action.method, fill.url(action.http), action.headers, body))
    return "resume", Work(command=resume(fill.text(action.resume), float(fill.values["budget"])))


def _show(kind: ActionKind, work: Work, secrets: Mapping[str, str]) -> str:
    def line(command: list[str]) -> str:
        return shlex.join(mask(argument, secrets) for argument in command)

    if work.command:
        return line(work.command) + (f" (undo: {line(work.undo)})" if work.undo else "")
    if request := work.request:
        body = f" {json.dumps(request.body, ensure_ascii=False)}" if request.body else ""
        return mask(f"{request.method} {request.url}{body}", secrets)
    return mask(f'{kind} "{work.text}"', secrets)
