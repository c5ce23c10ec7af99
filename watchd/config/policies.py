"""Finds and loads a policy: a shipped one by its name, or a file by its path."""

import contextlib
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import Field

from watchd.config.document import ConfigError, Document, read_document
from watchd.config.validation import suggest, validate
from watchd.rules.policy import AlertRule, LoopThresholds, Policy, Rule
from watchd.tasks.types import Model, expand_home

_MAX_EXTENSIONS = 8


class _PlacedRule(Rule):
    before: str | None = Field(None, exclude=True)


class _Extension(Model):
    name: str
    version: str
    extends: str
    rules: list[_PlacedRule] = Field(default_factory=list)
    alerts: list[AlertRule] = Field(default_factory=list)
    loop: dict[str, Any] = Field(default_factory=dict)


def policy_path(name: str, folder: Path = Path()) -> Path:
    shipped = Path(str(files("watchd.policies") / f"{name}.yaml"))
    with contextlib.suppress(OSError, ValueError):
        path = shipped if name.isidentifier() and shipped.is_file() else folder / expand_home(name)
        if path.exists():
            return path
    raise ConfigError(f"there is no policy `{name}`: write `default`, or the path of a YAML file")


def load_policy(name: str, folder: Path = Path(), _depth: int = 0) -> Policy:
    document = read_document(policy_path(name, folder), {})
    for location in document.unset:
        raise ConfigError(document.problem(location, "a policy is exported with traces, so it cannot hold ${...}"))
    if not (isinstance(document.data, dict) and document.data.get("extends")):
        return validate(Policy, document.data, document)
    own = validate(_Extension, document.data, document)
    if _depth == _MAX_EXTENSIONS:
        raise ConfigError(document.problem(["extends"], "these policies extend each other without end"))
    try:
        policy_path(own.extends, document.path.parent)
    except ConfigError as error:
        raise ConfigError(document.problem(["extends"], str(error))) from None
    base = load_policy(own.extends, document.path.parent, _depth + 1)
    # A policy that says how many repetitions make a loop is not overruled by the short loops of its base.
    unasked = {"short_loops": False} if own.loop.keys() & {"repeats", "recent"} else {}
    loop = validate(LoopThresholds, base.loop.model_dump() | unasked | own.loop, document, ("loop",))
    replaced = {rule.alert for rule in own.alerts}
    alerts = [*(rule for rule in base.alerts if rule.alert not in replaced), *own.alerts]
    return Policy(name=own.name, version=own.version, rules=_merged(own, base, document), alerts=alerts, loop=loop)


def _merged(own: _Extension, base: Policy, document: Document) -> list[Rule]:
    """A rule takes the place of the one with its reason, or goes before the one that it names, or else first."""
    rules = list(base.rules)
    first: list[Rule] = []
    for index, placed in enumerate(own.rules):
        rule, reasons = Rule(**placed.model_dump()), [each.reason for each in rules]
        if placed.before and placed.before not in reasons:
            message = f"no rule has the reason `{placed.before}`: {suggest(placed.before, reasons)}"
            raise ConfigError(document.problem(["rules", index, "before"], message))
        if placed.before:
            rules.insert(reasons.index(placed.before), rule)
            rules = [each for each in rules if each is rule or each.reason != rule.reason]
        elif rule.reason in reasons:
            rules[reasons.index(rule.reason)] = rule
        else:
            first.append(rule)
    return first + rules
