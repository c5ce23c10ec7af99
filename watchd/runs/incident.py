"""The records of an incident. `watchd.recovery` decides how they change."""

import re
from dataclasses import dataclass, field
from typing import Literal

from watchd.orders import ActionKind, ActionStatus
from watchd.units import HostTime

ApprovalStatus = Literal["pending", "approved", "denied", "expired", "void"]
Phase = Literal["open", "approval", "ready", "acting", "rechecking", "escalated"]
# An argument that holds these words is quoted, so the first place outside quotes is the right one.
_WITH_UNDO = re.compile(r"""((?:'[^']*'|"[^"]*"|[^'"])*?) \(undo: (.*)\)""", re.DOTALL)


@dataclass(slots=True)
class Proposal:
    """An action as rendered. It holds no secret: the action itself is rendered again when it runs."""

    kind: ActionKind
    shown: str
    fingerprint: str
    values: dict[str, str]
    has_undo: bool = False

    @property
    def shown_apart(self) -> tuple[str, str | None]:
        """The action, and its undo."""
        parts = _WITH_UNDO.fullmatch(self.shown) if self.has_undo else None
        return (parts[1], parts[2]) if parts else (self.shown, None)


@dataclass(slots=True)
class Approval:
    id: str
    incident: str
    run: str
    task: str | None
    cause: str
    proposal: Proposal
    evidence: str
    requested_at: float
    expires_at: HostTime
    status: ApprovalStatus = "pending"
    decided_by: str | None = None
    decided_at: HostTime | None = None
    why: str | None = None  # the code of the reason why the action needs one
    name: str | None = None  # the run's
    owner: str | None = None  # who is sent its link
    why_void: str | None = None
    # Where the action would run. No host means watchd's own.
    host: str | None = None
    directory: str | None = None  # for operators alone
    folder: str | None = None  # its name, for everyone


@dataclass(slots=True)
class Execution:
    """One start of an action or of its undo."""

    started_at: HostTime
    result: ActionStatus
    ended_at: HostTime | None = None
    detail: str | None = None
    pid: int | None = None
    born: float | None = None
    node: str | None = None  # of several nodes, the one that runs it
    orphan: bool = False  # watchd restarted while it ran
    limit: str | None = None  # the limit that it passed


@dataclass(slots=True)
class Retry:
    """What is known of a run that an action started."""

    state: str
    progressed: bool
    at: HostTime  # when its state last changed
    cost_usd: float | None


@dataclass(slots=True)
class Action:
    proposal: Proposal
    cause: str
    execution: Execution
    # The run's, at the start.
    stops: int
    gains: int
    cost_usd: float | None
    waited_s: float = 0
    retries: dict[str, Retry] = field(default_factory=dict)
    failure: str | None = None  # why the re-check failed
    undo: Execution | None = None
    halt: bool = False  # the turn that the message started is to be stopped

    def spent(self, run_cost_usd: float | None) -> float | None:
        """What the run and its retries have spent since the action started."""
        costs = [retry.cost_usd for retry in self.retries.values() if retry.cost_usd is not None]
        if run_cost_usd is not None:
            costs.append(run_cost_usd - (self.cost_usd or 0))
        return round(sum(costs), 6) if costs else None


@dataclass(slots=True)
class Incident:
    id: str
    run: str
    opened_at: float
    turn: int
    cause: str
    cause_at: HostTime
    causes: list[str] = field(default_factory=list)  # each must clear before the incident resolves
    gains: int = 0  # the run's, when progress was last found wanting
    notified: list[str] = field(default_factory=list)
    wait_noticed: HostTime | None = None  # when the latest wait that had a notice began
    told: list[str] = field(default_factory=list)  # the owners who had a notice
    notices: int = 0  # how many it has had
    needed: list[str] = field(default_factory=list)  # the owners who have been told that it needs a person
    needed_at: HostTime = 0  # when one of them was last told so
    left_out: list[str] = field(default_factory=list)  # the owners whose latest notice needed no person
    reminders: int = 0
    acknowledged_by: str | None = None
    acknowledged_at: HostTime | None = None
    decision: str | None = None  # the gate's latest reason code
    ready_at: HostTime | None = None  # since when a message has waited for the run to collect it
    released_at: HostTime = 0  # when a pause, a silence or the like last stopped blocking it
    approval: Approval | None = None
    approvals: int = 0
    action: Action | None = None
    escalated: str | None = None  # the reason code
    closed_at: float | None = None
    resolution: str | None = None

    @property
    def phase(self) -> Phase:
        """How far an open incident has come. In `ready`, a message waits for the run to collect it."""
        if self.escalated:
            return "escalated"
        if self.action:
            return "acting" if self.executing else "rechecking"
        if self.ready_at is not None:
            return "ready"
        return "approval" if self.approval and self.approval.status in ("pending", "approved") else "open"

    @property
    def executing(self) -> Execution | None:
        action = self.action
        started = (action.execution, action.undo) if action else ()
        return next((each for each in started if each and each.result == "running"), None)


@dataclass(slots=True)
class Handling:
    """What watchd has done about a run."""

    incident: Incident | None = None  # the open one
    incidents: int = 0
    attempts: int = 0  # in this turn
    alerted: list[str] = field(default_factory=list)  # in this turn
    actions: list[ActionKind] = field(default_factory=list)  # in this turn
    recovered: int = 0  # how many of those worked
    closed_by: str | None = None  # the latest operator to close the run
    reopened: bool = False  # in this turn, after a failure or an action

    def begin_turn(self, *, refill: bool) -> None:
        self.attempts, self.alerted, self.actions, self.recovered = 0 if refill else self.attempts, [], [], 0
        self.reopened = False
