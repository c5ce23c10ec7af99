"""Checks a task's outcome. Each predicate returns what is missing, or None if it passes."""

import contextlib
import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from pydantic import BaseModel, Field

from watchd.privacy.redactor import version_of
from watchd.system.commands import CannotRunError
from watchd.tasks.filling import UnusableValueError
from watchd.tasks.probes import CommandOutcome, FileOutcome, GitOutcome, HttpOutcome, JudgeOutcome, Predicate
from watchd.worker.probes import files, git, http, pins
from watchd.worker.probes.content import Body
from watchd.worker.probes.context import DIRECTORY, ProbeContext


class _Answer(BaseModel):
    passed: bool = Field(alias="pass", strict=True)
    confidence: float = Field(ge=0, le=1, strict=True)
    reason: str | None = None


@dataclass(frozen=True)
class Judgement:
    passed: bool
    confidence: float
    rubric: str  # its version
    reason: str | None


@dataclass
class PredicateResults:
    failures: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    judgements: list[Judgement] = field(default_factory=list)
    judged: bool = False  # a judge was asked, whether or not it answered

    @property
    def status(self) -> Literal["pass", "fail", "error"]:
        """One failing predicate is proof enough, even if another cannot run."""
        return "fail" if self.failures else "error" if self.errors else "pass"

    @property
    def missing(self) -> str | None:
        return "; ".join(self.failures or self.errors) or None


async def check_outcome(predicates: Sequence[Predicate], context: ProbeContext) -> PredicateResults:
    outcome = PredicateResults()
    for written in sorted(predicates, key=lambda each: isinstance(each, JudgeOutcome)):
        predicate = written
        if isinstance(predicate, JudgeOutcome) and outcome.failures:
            break  # a judge costs money, and could not change the result
        try:
            predicate = context.fill.probe(written)
            if missing := await _check(predicate, written, context, outcome):
                outcome.failures.append(_by_name(predicate, missing))
        except (CannotRunError, UnusableValueError) as error:
            outcome.errors.append(_by_name(predicate, str(error)))
    return outcome


def _by_name(predicate: Predicate, message: str) -> str:
    """The name takes the place of a command that the message begins with, and stands before any other message."""
    if predicate.name is None:
        return message
    if isinstance(predicate, CommandOutcome):
        for command in (f"`{shlex.join(predicate.command)}`", f"`{predicate.command[0]}`"):
            if message.startswith(command):
                return f"`{predicate.name}`{message.removeprefix(command)}"
    return f"{predicate.name}: {message}"


async def _check(
    predicate: Predicate, written: Predicate, context: ProbeContext, outcome: PredicateResults
) -> str | None:
    if isinstance(predicate, FileOutcome):
        return await context.in_thread(predicate.file, lambda: files.check_file(predicate, context))
    if isinstance(predicate, HttpOutcome):
        return await http.check_http(predicate, context)
    if isinstance(predicate, GitOutcome):
        return await git.check_git(predicate, context)
    await pins.require_unchanged(predicate.pin, context)
    if isinstance(predicate, CommandOutcome):
        missing = await _command(predicate, context)
    else:  # a judge has one version, whatever the run's values
        missing = await _judge(predicate, version_of(cast(JudgeOutcome, written).judge), context, outcome)
    await pins.require_unchanged(predicate.pin, context)  # the agent may still be at work
    return missing


async def _command(predicate: CommandOutcome, context: ProbeContext) -> str | None:
    status, child = await context.run(predicate.command, predicate.timeout)
    output = child.last_lines()
    return f"`{shlex.join(predicate.command)}` exits {status}{f' ({output})' if output else ''}" if status else None


async def _judge(predicate: JudgeOutcome, version: str, context: ProbeContext, outcome: PredicateResults) -> str | None:
    outcome.judged = True
    outcome.judgements.append(answer := await _ask_evaluator(predicate, version, context))
    said = f"the judge says {'pass' if answer.passed else 'fail'} with confidence {answer.confidence:g}"
    if answer.confidence < predicate.min_confidence:
        raise CannotRunError(f"{said}, expected at least {predicate.min_confidence:g}")
    return None if answer.passed else said + (f" ({answer.reason})" if answer.reason else "")


async def _ask_evaluator(predicate: JudgeOutcome, version: str, context: ProbeContext) -> Judgement:
    name, rubric = "the judge" if predicate.name else f"the judge `{predicate.judge[0]}`", version
    if predicate.rubric:
        path = await context.in_thread(DIRECTORY, context.command_directory) / predicate.rubric
        rubric = await context.in_thread(predicate.rubric, lambda: version_of(files.read(path).text))
        context = replace(context, env={**context.env, "WATCHD_RUBRIC": str(path)})
    status, child = await context.run(predicate.judge, predicate.timeout, alone=True)
    output = Body(child.stdout_bytes).text.strip()
    for text in (output, output.rpartition("\n")[2]):
        with contextlib.suppress(ValueError, RecursionError):
            answer = _Answer.model_validate(json.loads(text))
            if not (status and answer.passed):  # it may exit 1 for a failure, but a crash is no pass
                return Judgement(answer.passed, answer.confidence, rubric, answer.reason)
    raise CannotRunError(f'{name} exits {status} with no answer like {{"pass": true, "confidence": 0.9}}')
