"""Asks the operator's evaluator about an outcome that no program can check."""

import contextlib
import json
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from watchd.privacy.hashing import version_of
from watchd.system.commands import CannotRunError
from watchd.tasks.probes import JudgeOutcome
from watchd.worker.probes import files
from watchd.worker.probes.content import Body
from watchd.worker.probes.context import ProbeContext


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


async def ask(predicate: JudgeOutcome, context: ProbeContext) -> Judgement:
    name, rubric = f"the judge `{predicate.judge[0]}`", version_of(predicate.judge)
    if predicate.rubric:
        path = context.command_directory() / predicate.rubric
        rubric = await context.in_thread(predicate.rubric, lambda: version_of(files.read(path).text))
        context = replace(context, env={**context.env, "WATCHD_RUBRIC": str(path)})
    status, child = await context.run(predicate.judge, predicate.timeout)
    output = Body(child.stdout_bytes).text.strip()
    for text in (output, output.rpartition("\n")[2]):
        with contextlib.suppress(ValueError, RecursionError):
            answer = _Answer.model_validate(json.loads(text))
            if not (status and answer.passed):  # it may exit 1 for a failure, but a crash is no pass
                return Judgement(answer.passed, answer.confidence, rubric, answer.reason)
    raise CannotRunError(f'{name} exits {status} with no answer like {{"pass": true, "confidence": 0.9}}')
