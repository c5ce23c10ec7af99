"""One look at one run: what the decisions may ask of the world, and what they leave to be done."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from watchd.orders import Probe
from watchd.privacy.hashing import Redactor
from watchd.rules.window import Verdict, Window
from watchd.runs.downtime import Downtime
from watchd.runs.incident import ActionKind, Approval, Incident, Proposal
from watchd.runs.outcome import has_outcome_to_check
from watchd.runs.probe_results import probes_older_than
from watchd.runs.record import RunRecord
from watchd.tasks.task import Task

MessagePath = Literal["reply", "push"]
Verb = Literal["reply", "push", "halt", "start", "undo", "stop", "adopt"]
TrailStage = Literal["verdict", "notice", "decision", "approval", "action", "recheck", "undo", "escalation", "closed"]


class World(Protocol):
    """Everything beyond the run itself that a decision depends on."""

    @property
    def hasher(self) -> Redactor: ...
    @property
    def secrets(self) -> Mapping[str, str]: ...
    def has_owner(self, name: str) -> bool: ...
    def is_paused(self) -> bool: ...
    def is_silenced(self, run: RunRecord, now: float) -> bool: ...
    def is_braked(self) -> bool: ...
    def could_brake(self) -> bool: ...
    def last_failure_at(self) -> float: ...
    def actions_since(self, task: str | None, since: float) -> int: ...
    def route(self, run: RunRecord, kind: ActionKind | Literal["halt"]) -> MessagePath | None: ...
    def resume_command(self, run: RunRecord, text: str, budget_usd: float) -> list[str] | None: ...


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: str
    headers: dict[str, str]
    body: dict[str, str] | None


@dataclass(frozen=True, slots=True)
class Work:
    """An action ready to perform. It may hold secrets, so it is never stored."""

    text: str = ""
    command: list[str] | None = None
    undo: list[str] | None = None
    request: Request | None = None
    directory: Path | None = None
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Plan:
    proposal: Proposal
    work: Work


@dataclass(frozen=True, slots=True)
class Order:
    """Something for the daemon to do, once the decision is committed."""

    verb: Verb
    run: str
    runtime: str
    incident: str
    kind: ActionKind
    work: Work = field(default_factory=Work)
    route: dict[str, str] = field(default_factory=dict)
    limit_s: float = 0
    pid: int | None = None
    born: float | None = None


@dataclass(frozen=True, slots=True)
class Notice:
    type: str
    owner: str
    data: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Entry:
    """A line of an incident's audit trail."""

    incident: str
    stage: TrailStage
    code: str
    text: str


@dataclass
class Response:
    run: RunRecord
    task: Task
    world: World
    now: float
    downtime: Downtime
    collecting: bool = False  # the run is on the line, so a message can go back in the reply

    notices: list[Notice] = field(default_factory=list)
    trail: list[Entry] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    probes: set[Probe] = field(default_factory=set)
    incidents: dict[str, Incident] = field(default_factory=dict)  # those that changed
    approvals: dict[str, Approval] = field(default_factory=dict)
    started: bool = False
    changed: bool = False
    wake_at: float = float("inf")

    @property
    def verdict(self) -> Verdict:
        assert self.run.verdict
        return self.run.verdict

    @property
    def window(self) -> Window:
        assert self.run.window
        return self.run.window

    @property
    def verifying(self) -> bool:
        """The run has stopped, and its outcome check has not given its last word."""
        undecided = self.window.outcome == "pending" or not self.window.settled
        return self.run.stopped and undecided and has_outcome_to_check(self.run, self.task)

    def record(self, incident: Incident, stage: TrailStage, code: str, text: str) -> None:
        """Every change to an incident comes with a line of its trail, and that is what gets it saved."""
        self.trail.append(Entry(incident.id, stage, code, text))
        self.incidents[incident.id] = incident
        if incident.approval:
            self.approvals[incident.approval.id] = incident.approval
        self.changed = True

    def order(self, verb: Verb, work: Work | None = None) -> None:
        run, incident = self.run, self.run.incident
        assert incident and incident.action
        pid, born = (incident.executing.pid, incident.executing.born) if incident.executing else (None, None)
        kind, limit = incident.action.proposal.kind, self.task.recovery.max_duration
        self.orders.append(
            Order(
                verb,
                run.id,
                run.identity.runtime,
                incident.id,
                kind,
                work or Work(),
                dict(run.identity.route),
                limit,
                pid,
                born,
            )
        )

    def has_come(self, moment: float) -> bool:
        """If not, the run is looked at again then."""
        if self.now < moment:
            self.wake_at = min(self.wake_at, moment)
        return self.now >= moment

    def has_evidence_since(self, moment: float) -> bool:
        """Whether the probes that could change the verdict have looked since then. If not, they are asked to."""
        if self.window.source_error:  # even a run that had stopped may have gone on since
            return False
        stale = probes_older_than(self.run, self.task, moment)
        self.probes |= stale
        return not stale
