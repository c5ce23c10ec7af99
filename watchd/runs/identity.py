"""Who a run is, where it works, and which task it belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path, PurePath

from watchd.events import STOPPABLE, Event, Sender, WorkerId
from watchd.rules.policy import Policy
from watchd.runs.record import KEPT, Identity, RunRecord
from watchd.tasks.matching import Matches
from watchd.tasks.prices import Price
from watchd.tasks.task import Task

_path = lru_cache(1024)(Path)  # it is asked for at each commit, and takes longer to parse than a run to check
_NEAREST_TASKS = 3


@dataclass(frozen=True)
class Catalog:
    tasks: Mapping[str, Task]
    defaults: Task
    policies: Mapping[str, Policy]
    of_workers: dict[str, "Catalog"] = field(default_factory=dict)  # by the worker's key
    prices: Mapping[str, Price] = field(default_factory=dict)  # by model

    def for_run(self, run: RunRecord) -> "Catalog":
        return self.of_workers.get(run.identity.worker.key, self) if run.identity.worker else self

    @property
    def all_tasks(self) -> list[Task]:
        return [*self.tasks.values(), self.defaults]

    @cached_property
    def services(self) -> dict[str, Task]:
        return {name: task for name, task in self.tasks.items() if task.always_on}

    @cached_property
    def _matches(self) -> Matches:
        return Matches({name: task.match for name, task in self.tasks.items() if task.match})

    def assign(self, run: RunRecord) -> None:
        who = run.identity
        if not run.basis:  # a finished turn stays with the task that it had
            who.task = self.task_for(run)
        who.always_on = who.task in self.for_run(run).services

    def task_for(self, run: RunRecord) -> str | None:
        """A run that names a task gets that task or none; any other gets the first that matches."""
        who, own = run.identity, self.for_run(run)
        if who.named_task is not None:
            task = own.tasks.get(who.named_task)
            fits = task and (who.missed or run.service or task.match is None or task.match.fits(who))
            return who.named_task if fits else None
        return own._matches.first_for(who)

    def why_no_task(self, run: RunRecord) -> str | None:
        who, tasks = run.identity, self.for_run(run).tasks
        if run.task or self.task_for(run):  # its turn may have finished before that task was added
            return None
        if who.named_task is not None and who.named_task not in tasks:
            return "The task that it names does not exist."
        failed = {
            name: [f"`match.{key}`" for key in task.match.keys_failed_by(who)]
            for name, task in tasks.items()
            if task.match and who.named_task in (None, name)
        }
        nearest = sorted(failed, key=lambda name: len(failed[name]))[:_NEAREST_TASKS]
        lines = [f"It does not satisfy {' or '.join(failed[name])} of the task {name}." for name in nearest]
        return " ".join(lines) or "It names no task, and no task has a `match`."

    def task_of(self, run: RunRecord) -> Task:
        who = run.identity
        own = self.for_run(run) if who.worker else self
        task = own.tasks.get(who.task or "", own.defaults)
        if run.service:
            return task.of_hosted_service if who.hosted else task.of_service
        if run.liveness.crash_told_by == "run":
            return task.of_crashed_instance
        if who.always_on:
            return task.of_hosted_run if who.hosted else task.of_instance
        return task

    def task_named(self, name: str | None, worker_key: str | None) -> Task:
        own = self.of_workers.get(worker_key or "", self)
        return own.tasks.get(name or "", own.defaults)

    def home_of(self, run: RunRecord) -> str | None:
        """The only node that may probe and recover the run, if there is one."""
        return self.task_of(run).node or run.identity.node

    def policy_of(self, run: RunRecord) -> Policy:
        return self.policies[self.task_of(run).policy]


def directory_of(run: RunRecord, task: Task) -> Path | None:
    """Where probes and actions run. A directory from evidence is trusted only under the task's own."""
    who, home = run.identity, first_directory_of(run, task)
    if not (home and who.worktree and who.local):
        return home
    if task.covers(who.worktree):
        return Path(who.worktree) if PurePath(who.workdir or "").is_relative_to(home) else home
    return home if task.workdir else None


def first_directory_of(run: RunRecord, task: Task) -> Path | None:
    """Before the agent moved into any worktree."""
    who = run.identity
    if task.workdir or who.missed or run.service:
        return task.directory
    trusted = who.local and task.match and task.match.workdir and task.match.fits(who)
    return _path(who.workdir) if trusted and who.workdir else None


def values_of(run: RunRecord, task: Task) -> dict[str, str]:
    """What its placeholders stand for. The date is a whole time, in the zone in which it is to be shown."""
    who, began = run.identity, datetime.fromtimestamp(max(0, run.began_at), UTC).astimezone(task.zone)
    values = {"run": run.given_id, "task": run.task or "", "date": began.isoformat(timespec="seconds")}
    values |= {f"label.{name}": value for name, value in who.labels.items()}
    return values | ({"branch": who.branch} if who.branch else {})


def is_on(run: RunRecord, host: str) -> bool:
    """Whether the run is on the host where its probes run."""
    who = run.identity
    if who.host is None:
        return who.local or who.missed
    return who.host.lower() in (host.lower(), host.lower().split(".")[0]) or (who.local and who.host == "localhost")


def can_claim(run: RunRecord, task: Task) -> bool:
    """A person's chat turn is not a promise of the task's outcome, unless someone said that it is."""
    who = run.identity
    named = who.task is not None and who.task == who.named_task
    return not who.interactive or named or bool(task.match and task.match.interactive)


def take_event(run: RunRecord, event: Event, sender: Sender) -> bool:
    """Whether it told something new that bears on the run's task or directory."""
    who, news = run.identity, False
    who.followed &= sender.followed
    if sender.runtime == who.runtime:
        who.adapter = sender.version
    if event.kind == "start":
        earlier = who.workdir, who.host, who.interactive, who.labels
        _describe(who, event, sender)
        news = earlier != (who.workdir, who.host, who.interactive, who.labels)
    if event.retry_of != run.id:
        who.retry_of = who.retry_of or event.retry_of
    if who.named_task is None and event.task is not None:
        who.named_task, news = event.task, True
    return news


def begin_execution(run: RunRecord, event: Event, sender: Sender, at: float) -> None:
    """What the new one does not say of itself stays as it was."""
    who = run.identity
    who.started_at, who.local, who.followed, who.node = at, sender.local, sender.followed, None
    who.named_task, who.host = event.task or who.named_task, event.host or who.host
    who.workdir, who.worktree, who.retry_of = event.workdir or who.workdir, None, None
    who.branch = None if event.workdir else who.branch
    who.labels = who.labels | (event.labels or {})
    who.route.pop(STOPPABLE, None)


def _describe(who: Identity, event: Event, sender: Sender) -> None:
    if who.workdir is None and event.workdir:
        who.workdir, who.local = event.workdir, sender.local
    who.host, who.branch = who.host or event.host, who.branch or event.branch
    who.interactive |= bool(event.interactive)
    # A label may say what the outcome is, so the agent cannot change one that is set.
    who.labels = dict(list({**who.labels, **(event.labels or {}), **who.labels}.items())[:KEPT])
    who.route.update(event.route or {})
    who.stages = [*who.stages, *(event.stages or ())][-KEPT:]
    if event.evidence and event.evidence not in who.evidence:
        who.evidence = [*who.evidence[-4:], event.evidence]
    if event.at is not None:
        who.started_at = min(who.started_at, event.at)


def move(run: RunRecord, worktree: str | None, at: float) -> bool:
    """Whether that is news."""
    who = run.identity
    earlier, who.worktree, who.moved_at = who.worktree, worktree, at
    return earlier != worktree


def take_worker(run: RunRecord, worker: WorkerId | None, given_id: str) -> None:
    run.identity.worker, run.identity.given_id = worker, None if given_id == run.id else given_id


def take_hosted(run: RunRecord, *, hosted: bool) -> None:
    run.identity.hosted = hosted


def join_service(run: RunRecord, service: str | None) -> None:
    run.identity.part_of = service


def follow(service: RunRecord, run: RunRecord) -> None:
    """A service is probed and restarted where it was last seen."""
    who, its = service.identity, run.identity
    who.runtime, who.hosted, who.host, who.node = its.runtime, its.hosted, its.host or who.host, its.node
    who.workdir = its.workdir if run.is_instance else None  # for its name alone


def take_branch(run: RunRecord, branch: str | None) -> None:
    run.identity.branch = branch or run.identity.branch


def count_as_firing(run: RunRecord) -> None:
    run.identity.fired_turn = run.turn.number


def bind(run: RunRecord, node: str | None) -> None:
    """Makes the run local to that node, or to none."""
    run.identity.node = node
    run.identity.local &= node is not None
