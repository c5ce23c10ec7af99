"""What `watchd run` says on standard error, and its exit statuses."""

import contextlib
import shlex
import sys
from typing import TYPE_CHECKING

from watchd.privacy.scrub import mask, printable
from watchd.wire import RunStatus

if TYPE_CHECKING:
    from watchd.config.load import Config
    from watchd.tasks.probes import Predicate

_KINDS = {"file", "http", "git", "command", "judge"}
FALSE_SUCCESS, NOT_CHECKED, CAPPED = 3, 4, 5


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed pipe must not change the exit status
        if sys.stderr:
            print(f"watchd: {printable(text)}", file=sys.stderr, flush=True)


def exit_status(own: int, verdict: RunStatus | None) -> int:
    """`own` is the command's."""
    state = verdict and verdict.state
    return 0 if state == "complete" else own or (FALSE_SUCCESS if state == "false_success" else NOT_CHECKED)


def shell_status(status: int) -> int:
    """As a shell shows it, if it is negative for a signal."""
    return status if status >= 0 else 128 - status


def tell(config: "Config", task: str, verdict: RunStatus | None, status: int) -> None:
    if verdict and verdict.capped:  # nothing was checked, and the cap has been named already
        say(f"result: {verdict.state}. {verdict.summary} (exit {status})")
        return
    for predicate in config.catalog.tasks[task].outcome:
        say(f"check: {mask(_name_of(predicate), config.secrets)}")
    for step in [each for each in verdict.steps if each != verdict.summary] if verdict else ():
        say(step.removeprefix("watchd "))
    result = f"{verdict.state}. {verdict.summary}" if verdict else "The outcome could not be checked."
    say(f"result: {result} (exit {shell_status(status)})")


def _name_of(predicate: "Predicate") -> str:
    kind, value = next(iter(predicate.model_dump(exclude_defaults=True, include=_KINDS).items()))
    return predicate.name or (shlex.join(value) if isinstance(value, list) else f"{kind} {value.partition('?')[0]}")
