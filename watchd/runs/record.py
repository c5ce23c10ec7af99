"""All that watchd remembers of a run. It stays the same size however long the run goes on."""

from dataclasses import dataclass, field
from typing import Literal

from watchd.events import DependencyKind, EndStatus, Stage
from watchd.rules.window import Verdict, Window
from watchd.runs.incident import Incident
from watchd.runs.loop import Loop
from watchd.runs.progress import ProgressChart

ProcessState = Literal["alive", "stopped", "gone"]


@dataclass(slots=True)
class Process:
    born: float | None  # None: never seen alive
    state: ProcessState = "alive"
    since: float = 0


@dataclass(slots=True)
class Wait:
    kind: DependencyKind
    at: float  # the event's date
    since: float  # its arrival
    declared: bool
    reason: str | None = None
    owner: str | None = None
    due: float | None = None
    outlasts_error: bool = False


@dataclass(slots=True)
class OpenTool:
    name: str
    args: str | None
    since: float
    repeats: bool
    quiet_s: float  # the turn's, when the tool opened
    awaited: bool = False  # it has become a dependency


@dataclass(slots=True)
class Totals:
    """None is unknown, which is not zero."""

    tool_calls: int = 0
    model_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    cost_estimated: bool = False


@dataclass(slots=True)
class Slice:
    """What happened in about a tenth of a window, between two readings of `Turn.age_s`."""

    first: float
    last: float
    gain: float = 0
    tool_calls: int = 0
    model_calls: int = 0
    tokens: int = 0
    cost_usd: float = 0


@dataclass(slots=True)
class Reading:
    """One result of a progress or reachability probe."""

    at: float  # when the probe began
    value: float | None = None
    error: str | None = None
    version: str | None = None
    quiet_s: float = 0
    content: str | None = None  # in place of a value: a digest, which is progress if it is new


@dataclass(slots=True)
class Pins:
    """The digest of each of the outcome's pins, for those that were seen as they stood before the run."""

    version: str | None
    digests: dict[str, str]


@dataclass(slots=True)
class Firing:
    """A scheduled run that never appeared."""

    unseen: bool  # watchd was blind when it may have come
    followed: bool = False  # by the task's next run


@dataclass(slots=True)
class Check:
    """One result of the outcome's predicates."""

    at: float  # when the check began
    stops: int  # the run's, then: a later claim or end outdates the check
    version: str | None
    status: Literal["pass", "fail", "error"]
    missing: str | None = None
    rubric: str | None = None  # its version, if a judge was asked
    confidence: float | None = None  # the judge's


@dataclass(slots=True)
class Turn:
    """Everything that a new request restarts."""

    at: float
    number: int = 0  # 0 until the runtime reports a turn before its steps
    reported: bool = False  # `at` is a turn's date, not that of the run's first event
    # These two stand still while the run waits, is down or has stopped, and while watchd is blind.
    age_s: float = 0
    quiet_s: float = 0
    slices: list[Slice] = field(default_factory=list)

    best: float | None = None
    last_gain: float = 0
    gained_at: float | None = None
    reading: Reading | None = None
    contents: list[str] = field(default_factory=list)
    loop: Loop = field(default_factory=Loop)
    looping_since: float = 0
    cost_usd: float = 0
    idle_cost_usd: float = 0

    stepped_at: float = 0  # the date of the latest step
    stopped_at: float | None = None  # the date of the claim or end
    stop_arrived: float = 0
    stop_lag_s: float = 0  # how old the stop was when watchd read it from a source
    stop_outcome: str | None = None  # the version of the outcome then
    resumed_at: float | None = None  # the date of the latest declared resume
    claimed: bool = False
    ended: EndStatus | None = None
    end_reason: str | None = None
    maybe_paused: bool = False
    idle: bool = False
    retried: bool = False
    check: Check | None = None

    attempts: int = 0
    alerted: list[str] = field(default_factory=list)


@dataclass(slots=True)
class RunRecord:
    id: str
    runtime: str
    adapter: str  # its version
    started_at: float
    arrived_at: float  # the first event's arrival
    contact_at: float  # the latest one's
    clock: float  # how far the turn's ages have been advanced
    turn: Turn
    closed: bool = False
    dismissed: bool = False  # an operator closed it, so only a new turn opens it again

    named_task: str | None = None
    task: str | None = None
    retry_of: str | None = None
    missed: Firing | None = None
    fired_turn: int | None = None  # the latest turn that counted as a firing of the task's schedule
    pins: Pins | None = None
    local: bool = False
    node: str | None = None  # of several nodes, the one that it is local to
    node_gone: bool = False
    followed: bool = True  # all its evidence comes from a source that watchd reads
    unread_s: float = 0  # how long that source has been unreadable since the latest event
    workdir: str | None = None
    host: str | None = None
    interactive: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    evidence: list[str] = field(default_factory=list)
    route: dict[str, str] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)

    processes: dict[int, Process] = field(default_factory=dict)
    exited: bool = False
    runtime_down: bool = False
    reach: Reading | None = None
    down_since: float | None = None
    gained_while_down: bool = False
    waits: dict[str, Wait] = field(default_factory=dict)
    tools: dict[str, OpenTool] = field(default_factory=dict)
    closed_calls: list[str] = field(default_factory=list)

    reports_steps: bool = False
    reports_progress: bool = False
    gains: int = 0  # how often it has made progress
    stops: int = 0  # how often it has claimed or ended
    totals: Totals = field(default_factory=Totals)
    curve: ProgressChart = field(default_factory=ProgressChart)
    call_cost_usd: float = 0
    series_cost_usd: dict[str, float] = field(default_factory=dict)
    usage_at: float | None = None
    copied: bool = False  # it began with another run's history

    window: Window | None = None
    verdict: Verdict | None = None
    verdict_at: float = 0
    incident: Incident | None = None
    incidents: int = 0

    @property
    def stopped(self) -> bool:
        return self.turn.stopped_at is not None

    @property
    def is_waiting(self) -> bool:
        """For anything but a tool, which can hang."""
        return any(wait.kind != "tool" for wait in self.waits.values())

    @property
    def gone(self) -> bool:
        """Its process is known to have left, in good order or not."""
        return all(each.state == "gone" for each in self.processes.values()) if self.processes else self.exited
