"""Renders a configured action for one run."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote

from watchd.orders import ActionKind, Request, Work
from watchd.privacy.scrub import mask
from watchd.recovery.response import Response
from watchd.rules.summary import step_name
from watchd.runs.identity import directory_of
from watchd.runs.incident import Proposal
from watchd.tasks.placeholders import fill, names_in
from watchd.tasks.recovery import ActionDefinition, CommandAction, HttpAction, InterruptAction, NudgeAction

MESSAGES = ("nudge", "interrupt")


class Rendered(NamedTuple):
    proposal: Proposal
    work: Work


class _CannotRenderError(Exception):
    """The argument is a reason code."""


def values_now(response: Response) -> dict[str, str]:
    run, task = response.run, response.task
    left = task.budget_usd - run.cost.turn_usd if task.budget_usd else task.recovery.max_cost_usd
    values = {
        "run": run.id,
        "task": run.task or "",
        "state": response.verdict.state,
        "missing": response.window.missing or response.window.end_reason or "the promised result is missing",
        "step": step_name(response.window),
        "budget": f"{min(left, task.recovery.max_cost_usd):.4f}",
    }
    living = [pid for pid, process in run.liveness.processes.items() if process.state != "gone"]
    return values | ({"pid": str(living[-1])} if living else {})


def render(response: Response, action: ActionDefinition | None, values: dict[str, str]) -> Rendered | str:
    """Or the code of the reason why it cannot be."""
    run, task, directory = response.run, response.task, directory_of(response.run, response.task)
    try:
        kind, work = _work(response, action, values | ({"workdir": str(directory)} if directory else {}))
    except _CannotRenderError as error:
        return str(error)
    if work.command:
        if directory is None and (kind == "resume" or (task.match and task.match.workdir)):
            return "no_workdir"
        # Whatever the command starts reports as this run, or as its retry.
        identity = {"WATCHD_RUN": run.id, "WATCHD_RETRY_OF": run.id, "WATCHD_TASK": run.task or ""}
        work = replace(work, directory=directory, env=task.env | identity)
    # A run's directory stays out of notices; it is where the command runs, so "." says the same.
    shown = _show(kind, _work(response, action, values | {"workdir": "."})[1], response.world.secrets)
    fingerprint = response.world.hasher.exact(repr((kind, work)), size=16)
    return Rendered(Proposal(kind, shown, fingerprint, values, has_undo=bool(work.undo)), work)


def again(response: Response, cause: str, proposal: Proposal, values: dict[str, str]) -> Work | None:
    """The work behind a proposal, unless it would now be different."""
    now = render(response, response.task.recovery.action_for(cause), values)
    return None if isinstance(now, str) or now.proposal.fingerprint != proposal.fingerprint else now.work


def pid_named(action: ActionDefinition | None, proposal: Proposal) -> int | None:
    """The run's process, if the action is aimed at it."""
    if isinstance(action, HttpAction):
        templates = [action.http, *(action.body or {}).values()]
    else:
        templates = action.command if isinstance(action, CommandAction) else []
    return int(proposal.values["pid"]) if any("pid" in names_in(each) for each in templates) else None


def _work(response: Response, action: ActionDefinition | None, values: Mapping[str, str]) -> tuple[ActionKind, Work]:
    if action is None:
        raise _CannotRenderError("action_changed")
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
    if not response.run.gone:
        raise _CannotRenderError("still_alive")
    if float(values["budget"]) <= 0:
        raise _CannotRenderError("budget_spent")
    command = response.world.resume_command(response.run, _text(action.resume, values), float(values["budget"]))
    if command is None:
        raise _CannotRenderError("cannot_resume")
    return "resume", Work(command=command)


def _text(template: str, values: Mapping[str, str]) -> str:
    for name in names_in(template):
        if name not in values:
            raise _CannotRenderError(f"no_{name}")
    return fill(template, values)


def _arguments(templates: list[str], values: Mapping[str, str]) -> list[str]:
    arguments = [_text(template, values) for template in templates]
    for index, (template, argument) in enumerate(zip(templates, arguments, strict=True)):
        if argument.startswith("-") and not template.startswith("-") and "--" not in templates[:index]:
            raise _CannotRenderError("unsafe_argument")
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
