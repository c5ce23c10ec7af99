"""The `recovery` section of a task: which action answers which state, within which limits."""

import re
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from watchd.tasks import placeholders
from watchd.tasks.types import ByFirstKey, Command, Dollars, HttpUrl, Model, Period

Failing = Literal["stuck", "unreachable", "false_success", "failed"]
FAILING: tuple[Failing, ...] = get_args(Failing)
CAUSES = (*FAILING, "repeating")  # what an action can answer
_CHANGE_COURSE = "Step back, work out why, and try another way. If something blocks you, stop and say what it is."
_NUDGES = {
    "false_success": "The work is not done yet: {missing}. Finish it. If you cannot, say what is in the way.",
    "failed": "The run ended in an error: {missing}. Carry on from where it stopped. If you cannot, say why.",
    "stuck": f"You have made no progress for a while. {_CHANGE_COURSE}",
    "repeating": f"You keep repeating {{step}}, and it is not helping. {_CHANGE_COURSE}",
}
_SHELLS = {"sh", "ash", "bash", "dash", "fish", "ksh", "zsh", "su"}


def _has_own_placeholder(text: str) -> bool:
    """The run's other values are no error in such a place. They stay as written, and `watchd check` warns of them."""
    return any(name in placeholders.NAMES for name in placeholders.names_in(text))


def _no_code_from_evidence(command: list[str]) -> list[str]:
    for argument in command:
        placeholders.check(argument)
    if _has_own_placeholder(command[0]):
        raise ValueError("the program's name cannot be a placeholder")
    for index, argument in enumerate(command):
        program, rest = PurePath(argument).name, command[index + 1 :]
        scripts = [after for flag, after in pairwise(rest) if re.fullmatch(r"-[a-z]*c[a-z]*", flag)]
        parsed = rest if program == "ssh" else scripts[:1] if program in _SHELLS else []
        if any(map(_has_own_placeholder, parsed)):
            raise ValueError(
                'a shell would run this placeholder as code: pass it after the script and read "$1", '
                'or read "$WATCHD_RUN"'
            )
    return command


def _fixed_host(url: str) -> str:
    if _has_own_placeholder(placeholders.split_url(url)[0]):
        raise ValueError("the host cannot be a placeholder")
    return placeholders.check(url)


Template = Annotated[str, AfterValidator(placeholders.check)]
MessageText = Annotated[Template, Field(min_length=1, max_length=4000)]
CommandTemplate = Annotated[Command, AfterValidator(_no_code_from_evidence)]


class NudgeAction(Model):
    nudge: MessageText


class InterruptAction(Model):
    interrupt: MessageText
    reversible: bool = False


class ResumeAction(Model):
    resume: MessageText
    reversible: bool = False


class CommandAction(Model):
    command: CommandTemplate
    reversible: bool = False
    undo: CommandTemplate | None = None


class HttpAction(Model):
    http: Annotated[HttpUrl, AfterValidator(_fixed_host)]
    method: Literal["POST", "PUT", "PATCH", "DELETE", "GET"] = "POST"
    headers: dict[str, str] = Field(default_factory=dict)
    body: dict[str, Template] | None = None


ActionDefinition = Annotated[NudgeAction | InterruptAction | ResumeAction | CommandAction | HttpAction, ByFirstKey]


class Recovery(Model):
    stuck: ActionDefinition | None = None
    false_success: ActionDefinition | None = None
    failed: ActionDefinition | None = None
    unreachable: ActionDefinition | None = None
    repeating: NudgeAction | None = None
    max_attempts: int = Field(1, ge=0)
    max_per_day: int = Field(5, ge=0)
    max_duration: Period = 600
    max_cost_usd: Dollars = 2
    approval_ttl: Period = 3600

    @model_validator(mode="before")
    @classmethod
    def _only_failing_states(cls, data: Any) -> Any:
        for state, why in (("waiting", "a wait is healthy"), ("uncertain", "evidence is missing")):
            if isinstance(data, dict) and state in data:
                raise ValueError(f"watchd never acts on a run that is {state}, because {why}: remove `{state}`")
        return data

    @field_validator("repeating", mode="before")
    @classmethod
    def _only_a_nudge(cls, action: Any) -> Any:
        if action is not None and not (
            isinstance(action, NudgeAction) or (isinstance(action, dict) and "nudge" in action)
        ):
            raise ValueError(
                "a run that repeats itself is still at work, so it can only be nudged: write {nudge: true}"
            )
        return action

    @field_validator("stuck", "false_success", "failed", "repeating")
    @classmethod
    def _own_wording(cls, action: ActionDefinition | None, info: ValidationInfo) -> ActionDefinition | None:
        word = action.nudge.lower() if isinstance(action, NudgeAction) else None
        if word in ("false", "no", "off"):
            raise ValueError(
                f"`nudge` takes a text, or true for watchd's own: for no nudge, remove `{info.field_name}`"
            )
        return NudgeAction(nudge=_NUDGES[info.field_name or ""]) if word in ("true", "yes", "on") else action

    @field_validator("unreachable")
    @classmethod
    def _no_message_to_nobody(cls, action: ActionDefinition | None) -> ActionDefinition | None:
        if isinstance(action, NudgeAction | InterruptAction):
            raise ValueError("a nudge or interrupt cannot reach an unreachable run: use command, http or resume")
        return action

    @model_validator(mode="after")
    def _no_resume_of_the_living(self) -> Self:
        if isinstance(self.stuck, ResumeAction):
            raise ValueError("a stuck run is still alive, and resume is for one that exited: use nudge or interrupt")
        return self

    @property
    def counts_good_nudges(self) -> bool:
        """A cap that the user wrote means what it says. watchd's own is only against actions that do not help."""
        return "max_per_day" in self.model_fields_set

    def action_for(self, cause: str) -> ActionDefinition | None:
        action: ActionDefinition | None = getattr(self, cause) if cause in CAUSES else None
        return action


class Brake(Model):
    """No action runs when at least `runs` runs, and more than `share` of the live ones, have failed `within`."""

    runs: int = Field(5, ge=1)
    share: float = Field(0.4, ge=0, le=1)
    within: Period = 600
