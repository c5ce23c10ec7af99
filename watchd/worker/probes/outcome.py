"""Checks a task's outcome. Each predicate returns what is missing, or None if it passes."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from watchd.system.commands import CannotRunError
from watchd.tasks.probes import CommandOutcome, FileOutcome, GitOutcome, HttpOutcome, JudgeOutcome, Predicate
from watchd.worker.probes import evaluator, files, git, http, pins
from watchd.worker.probes.context import ProbeContext


@dataclass
class PredicateResults:
    failures: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    judgements: list[evaluator.Judgement] = field(default_factory=list)

    @property
    def status(self) -> Literal["pass", "fail", "error"]:
        """One failing predicate is proof enough, even if another cannot run."""
        return "fail" if self.failures else "error" if self.errors else "pass"

    @property
    def missing(self) -> str | None:
        return "; ".join(self.failures or self.errors) or None


async def check_outcome(predicates: Sequence[Predicate], context: ProbeContext) -> PredicateResults:
    outcome = PredicateResults()
    for predicate in sorted(predicates, key=lambda each: isinstance(each, JudgeOutcome)):
        if isinstance(predicate, JudgeOutcome) and outcome.failures:
            break  # a judge costs money, and could not change the result
        try:
            if missing := await _check(predicate, context, outcome):
                outcome.failures.append(missing)
        except CannotRunError as error:
            outcome.errors.append(str(error))
    return outcome


async def _check(predicate: Predicate, context: ProbeContext, outcome: PredicateResults) -> str | None:
    if isinstance(predicate, FileOutcome):
        return await context.in_thread(predicate.file, lambda: files.check_file(predicate, context))
    if isinstance(predicate, HttpOutcome):
        return await http.check_http(predicate, context)
    if isinstance(predicate, GitOutcome):
        return await git.check_git(predicate, context)
    await pins.require_unchanged(predicate.pin, context)
    missing = await (
        _command(predicate, context) if isinstance(predicate, CommandOutcome) else _judge(predicate, context, outcome)
    )
    await pins.require_unchanged(predicate.pin, context)  # the agent may still be at work
    return missing


async def _command(predicate: CommandOutcome, context: ProbeContext) -> str | None:
    status, child = await context.run(predicate.command, predicate.timeout)
    output = child.last_lines()
    return f"`{shlex.join(predicate.command)}` exits {status}{f' ({output})' if output else ''}" if status else None


async def _judge(predicate: JudgeOutcome, context: ProbeContext, outcome: PredicateResults) -> str | None:
    outcome.judgements.append(answer := await evaluator.ask(predicate, context))
    said = f"the judge says {'pass' if answer.passed else 'fail'} with confidence {answer.confidence:g}"
    if answer.confidence < predicate.min_confidence:
        raise CannotRunError(f"{said}, expected at least {predicate.min_confidence:g}")
    return None if answer.passed else said + (f" ({answer.reason})" if answer.reason else "")
