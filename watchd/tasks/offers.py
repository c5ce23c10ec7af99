"""A task that two configs describe: the worker's says what runs and where, and the daemon's who may do what."""

from collections.abc import Callable, Mapping
from datetime import timedelta, timezone, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

from watchd.privacy.scrub import mask, printable
from watchd.tasks.cap import Cap
from watchd.tasks.matching import Match
from watchd.tasks.placeholders import names_in
from watchd.tasks.probes import CommandOutcome, CommandProgress, CommandReachable, GitProgress
from watchd.tasks.recovery import CAUSES, ActionDefinition, CommandAction, HttpAction, Recovery
from watchd.tasks.task import Task
from watchd.wire import Offer

_CHECKS = ("outcome", "progress", "reachable")
# These describe how the task behaves, so a worker's count where the daemon's config gives none.
_TIMINGS = ("window", "every", "startup", "heartbeat", "wait_due", "tool_timeout", "settle", "hold")
_FLAGS = ("monotonic", "always_on")
LONGEST_HOLD_S = 1800.0  # for a typed task, whose check may be a whole test suite
_ANY_URL = "http://worker/"


class TypedTask(Task):
    """One that `watchd run --done` defines."""


class WorkerTask(Task):
    """As the engine sees it. Its checks stand in for the worker's, of which only the versions are known."""

    offer: Offer
    versions: dict[str, str]
    differing: str | None  # a check that both configs define, and not alike
    utc_offset_s: int

    @cached_property
    def outcome_version(self) -> str | None:
        return self.versions.get("outcome")

    @cached_property
    def progress_version(self) -> str | None:
        return self.versions.get("progress")

    @cached_property
    def reachable_version(self) -> str | None:
        return self.versions.get("reachable")

    @cached_property
    def has_judge(self) -> bool:
        return self.offer.has_judge

    @property
    def actions_version(self) -> str | None:
        return self.offer.actions_version

    @property
    def differing_check(self) -> str | None:
        return self.differing

    @property
    def zone(self) -> tzinfo | None:
        return super().zone or timezone(timedelta(seconds=self.utc_offset_s))


def offer_of(task: Task, secrets: Mapping[str, str], digest: Callable[[object], str]) -> Offer:
    """`digest` is keyed, as actions and their environment hold secrets."""
    actions = {cause: action for cause in CAUSES if (action := task.recovery.action_for(cause))}
    given = {name: getattr(task, name) for name in (*_TIMINGS, *_FLAGS) if name in task.model_fields_set}
    return Offer(
        match=task.match.model_dump(mode="json", exclude_defaults=True) if task.match else None,
        workdir=str(task.workdir) if task.workdir else None,
        timings={name: value for name, value in given.items() if value is not None},
        checks={probe: version for probe in _CHECKS if (version := task.version_for(probe))},
        has_judge=task.has_judge,
        has_pins=bool(task.pins),
        has_git_progress=isinstance(task.progress, GitProgress),
        actions={cause: _masked(it.model_dump(exclude={"headers"}), secrets) for cause, it in actions.items()},
        actions_version=digest(repr((actions, task.env))),
        cap=task.cap.model_dump(exclude_none=True) if task.cap else {},
        typed=isinstance(task, TypedTask),
    )


def _masked(value: Any, secrets: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, secrets) for each in value]
    return mask(value, secrets) if isinstance(value, str) else value


def joined(own: Task | None, defaults: Task, offer: Offer, utc_offset_s: int, node: str | None) -> WorkerTask:
    """`own` is the daemon's task of that name. Raises ValueError for an offer that no config could give."""
    task = own or defaults
    keys = {name: getattr(task, name) for name in Task.model_fields}
    keys |= {name: value for name, value in _timings(offer).items() if name not in task.model_fields_set}
    limits = {name: getattr(task.recovery, name) for name in task.recovery.model_fields_set - set(CAUSES)}
    if offer.typed:  # whoever typed it has asked for the nudge, and needs the agent held until the check is done
        keys["hold"] = _timings(offer).get("hold", task.hold)
        if own is None:
            keys["mode"], limits = "recover", {"max_per_day": 10**9}
    ours = {probe: version for probe in _CHECKS if (version := task.version_for(probe))}
    versions = {probe: version for probe, version in (offer.checks | ours).items() if probe in _CHECKS}
    reading = GitProgress(git="changes") if offer.has_git_progress else CommandProgress(command=["worker"])
    keys |= {
        "match": task.match if offer.match is None else _match(offer.match),
        "workdir": offer.workdir and _directory(offer.workdir),
        "env": {},
        "cap": _cap(offer, task.cap),
        "node": node,
        "outcome": [CommandOutcome(command=["worker"], pin=["worker"] * offer.has_pins)] * ("outcome" in versions),
        "progress": reading if "progress" in versions else None,
        "reachable": CommandReachable(command=["worker"]) if "reachable" in versions else None,
        "recovery": Recovery.model_construct(**limits, **_actions(offer, task.recovery)),
    }
    differing = next((probe for probe, version in ours.items() if offer.checks.get(probe, version) != version), None)
    return WorkerTask.model_construct(
        **keys, offer=offer, versions=versions, differing=differing, utc_offset_s=utc_offset_s
    )


def _timings(offer: Offer) -> dict[str, Any]:
    seconds = {name: f"{value:f}s" for name, value in offer.timings.items() if name in _TIMINGS and name != "hold"}
    checked = Task.model_validate(seconds | {name: offer.timings[name] for name in _FLAGS if name in offer.timings})
    checked = checked.but(hold=min(max(offer.timings.get("hold", 0), 0), LONGEST_HOLD_S))
    return {name: getattr(checked, name) for name in (*_TIMINGS, *_FLAGS) if name in offer.timings}


def _cap(offer: Offer, own: Cap | None) -> Cap | None:
    """A worker's limit counts where the daemon's config gives none."""
    keys: dict[str, Any] = {name: value for name, value in offer.cap.items() if name in Cap.model_fields}
    keys |= own.model_dump(exclude_none=True) if own else {}
    keys |= {"duration": f"{keys['duration']:f}s"} if "duration" in keys else {}
    return Cap.model_validate(keys) if keys else None


def _directory(text: object) -> Path:
    """As it is written: the links of the daemon's host say nothing of it."""
    if not (isinstance(text, str) and text.startswith("/") and printable(text) == text):
        raise ValueError("a directory must be a whole path")
    return Path(text)


def _match(keys: Mapping[str, Any]) -> Match:
    known = {name: value for name, value in keys.items() if name in Match.model_fields and name != "workdir"}
    workdir = _directory(keys["workdir"]) if "workdir" in keys else None
    return Match.model_validate(known).model_copy(update={"workdir": workdir})


def _actions(offer: Offer, own: Recovery) -> dict[str, Any]:
    """One that the daemon's config does not call reversible needs approval, whatever the worker's says."""
    actions = {}
    for cause in offer.actions.keys() & CAUSES:
        keys, url = offer.actions[cause], offer.actions[cause].get("http")
        if keys.get("reversible") and not getattr(own.action_for(cause), "reversible", True):
            keys = keys | {"reversible": False}
        # All of an address may be a secret, and so be masked.
        action = Recovery.model_validate({cause: keys | ({"http": _ANY_URL} if url else {})}).action_for(cause)
        actions[cause] = action.model_copy(update={"http": str(url)}) if action and url else action
    return actions


def names_pid(action: ActionDefinition | None) -> bool:
    if isinstance(action, HttpAction):
        templates = [action.http, *(action.body or {}).values()]
    else:
        templates = action.command if isinstance(action, CommandAction) else []
    return any("pid" in names_in(each) for each in templates)
