"""All that watchd remembers of a run. It stays the same size however long the run goes on.

Anyone may read a part, but only the module of its name changes it: `run.waits` belongs to `waits.py`. The turn belongs
to `lifecycle.py`, the basis to `results.py`, and `run.handling` to `watchd.recovery`. `cost.py` leaves the sum of
the dollars to `dollars.py`.
"""

from dataclasses import dataclass, field
from typing import Literal

from watchd.events import CAP_REACHED, DependencyKind, EndStatus, Stage, WorkerId
from watchd.orders import Check, Pins, ProcessState, Reading
from watchd.rules.window import Verdict, Window
from watchd.runs.cap_record import CapUse
from watchd.runs.incident import Handling, Incident
from watchd.runs.loop import Loop
from watchd.units import HostTime, SentTime

KEPT = 32  # of each thing that a sender could pile up without end
# Which other runs of the task have worked in a run's directory since it stopped: some that began before, or one after.
Others = Literal["none", "older", "later"]
# How an instance of a service has left. Only `ended` is on purpose.
Loss = Literal["ended", "process_gone", "process_stopped", "heartbeat_missed"]


@dataclass(slots=True)
class Identity:
    runtime: str
    adapter: str  # its version
    started_at: float
    local: bool = False
    followed: bool = True  # all its evidence comes from a source that watchd reads
    node: str | None = None  # of several nodes, the one that it is local to
    worker: WorkerId | None = None  # the one that it came through, and is local to
    given_id: str | None = None  # what its sender calls it, if a run from elsewhere had that id first
    named_task: str | None = None
    task: str | None = None
    retry_of: str | None = None
    always_on: bool = False  # its task's
    part_of: str | None = None  # the id of its service, which reports its death
    hosted: bool = False  # its runtime is one server for all runs, and can be asked whether it is up
    missed: bool = False  # it stands for a scheduled run that never appeared
    unseen: bool = False  # watchd was down when that run may have come
    fired_turn: int | None = None  # the latest turn that counted as a firing of the task's schedule
    workdir: str | None = None
    worktree: str | None = None  # where the agent has moved to
    moved_at: SentTime | None = None
    host: str | None = None
    branch: str | None = None
    interactive: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    evidence: list[str] = field(default_factory=list)
    route: dict[str, str] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)

    @property
    def worker_key(self) -> str | None:
        return self.worker.key if self.worker else None


@dataclass(frozen=True, slots=True)
class Stop:
    at: SentTime
    how: Literal["claim"] | EndStatus
    reason: str | None = None
    maybe_paused: bool = False
    guessed: bool = False  # from its process leaving, so the runtime's own word replaces it even if that is older
    lag_s: float = 0  # how old it was when watchd read it from a source
    outcome: str | None = None  # the version of the task's outcome then
    arrived_at: HostTime = 0

    @property
    def claimed(self) -> bool:
        return self.how in ("claim", "ok")


@dataclass(slots=True)
class Turn:
    at: HostTime
    id: str  # of its result
    arrived_at: HostTime  # its first event's arrival
    number: int = 0  # 0 until the runtime reports a turn before its steps
    reported: bool = False  # `at` is a turn's date, not that of the run's first event
    stepped_at: SentTime = 0  # the date of the latest step
    has_steps: bool = False
    idle_at: SentTime | None = None  # the date of an instance's latest `idle`, unless it has worked since
    clock_behind: bool = False  # its sender's
    of_new_execution: bool = False  # the job has been started again under the same id
    stop: Stop | None = None
    stops: int = 0  # how often the run has claimed or ended, in all its turns
    retried: bool = False  # an action has run, so the outcome may pass without a claim
    checkable_at: HostTime = 0  # when the latest stop arrived, or the action ended
    command_ended_at: HostTime | None = None  # of the latest action that was no message


@dataclass(frozen=True, slots=True)
class Process:
    born: float | None  # None: never seen alive
    state: ProcessState = "alive"
    since: HostTime = 0


@dataclass(slots=True)
class Liveness:
    arrived_at: HostTime  # the first event's arrival
    contact_at: HostTime  # the latest one's
    processes: dict[int, Process] = field(default_factory=dict)
    exited: bool = False
    left: Loss | None = None  # by its own word, if its task is `always_on`
    crash_told_by: Literal["service", "run"] | None = None  # once it is known whether its service has an incident
    runtime_down: bool = False
    reach: Reading | None = None
    nudge_seen_at: HostTime = 0
    source_error: str | None = None
    node_gone: bool = False
    worker_gone: bool = False


@dataclass(frozen=True, slots=True)
class Wait:
    kind: DependencyKind
    at: SentTime
    since: HostTime
    declared: bool
    reason: str | None = None
    owner: str | None = None
    due: HostTime | None = None
    outlasts_error: bool = False


@dataclass(slots=True)
class Waits:
    open: dict[str, Wait] = field(default_factory=dict)
    resumed_at: SentTime | None = None  # the date of the latest declared resume
    idle: bool = False  # an interactive session sits at its prompt


@dataclass(slots=True)
class OpenTool:
    name: str
    args: str | None
    since: HostTime
    repeats: bool
    quiet_s: float  # the turn's, when the tool opened
    awaited: bool = False  # it has become a dependency


@dataclass(slots=True)
class Slice:
    """What happened in about a tenth of a window, between two readings of `Timers.age_s`."""

    first: float
    last: float
    gain: float = 0
    tool_calls: int = 0
    model_calls: int = 0
    tokens: int = 0
    cost_usd: float = 0


@dataclass(slots=True)
class Timers:
    clock: HostTime  # how far they have been advanced
    # The turn's. These two stand still while the run waits, is down or has stopped, and while watchd is not looking.
    age_s: float = 0
    quiet_s: float = 0
    slices: list[Slice] = field(default_factory=list)
    waited_s: float = 0  # in all its turns
    worked_s: float = 0  # in all its turns, without waits for a person
    unread_s: float = 0  # how long its source has been unreadable since the latest event
    down_since: HostTime | None = None
    tools: dict[str, OpenTool] = field(default_factory=dict)  # by call
    closed_calls: list[str] = field(default_factory=list)  # those whose result came before their start


@dataclass(slots=True)
class Progress:
    reports_steps: bool = False
    reports_progress: bool = False
    gains: int = 0  # how often it has made progress
    # The rest is the turn's.
    best: float | None = None
    last_gain: float = 0
    gained_at: HostTime | None = None
    gained_after: HostTime | None = None  # when the reading began that a probe's latest gain was measured from
    reading: Reading | None = None
    read_quiet_s: float = 0  # the turn's `quiet_s` at that reading
    contents: list[str] = field(default_factory=list)
    worked_at: HostTime = 0  # when it last did something that it had not done before
    own_value: float | None = None  # its own latest number, where a probe measures progress
    shared_gain: float = 0  # what a probe has found since the run's last gain, and may be another run's work
    shared_at: HostTime = 0  # when that last grew
    shared_quiet_s: float = 0  # the turn's `quiet_s` then, unless it was stuck already
    loop: Loop = field(default_factory=Loop)
    looping_since: HostTime = 0


@dataclass(slots=True)
class Totals:
    """None is unknown, which is not zero."""

    tool_calls: int = 0
    model_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    cost_estimated: bool = False
    unpriced_calls: int = 0  # model calls whose dollars are unknown, and so not in `cost_usd`


@dataclass(slots=True)
class ProgressChart:
    points: list[tuple[float, float, float]] = field(default_factory=list)  # time, progress, dollars
    stride: int = 1
    pending: int = 0


@dataclass(slots=True)
class Share:
    """What has changed in the run's totals since the last turn that had a result."""

    late_usd: float = 0  # beyond `turn_usd`: it belongs to an earlier turn, or to none in particular
    estimated_calls: int = 0
    unpriced_calls: int = 0


@dataclass(slots=True)
class Cost:
    totals: Totals = field(default_factory=Totals)
    calls_usd: float = 0  # the sum of its calls, each reported or estimated
    estimated_usd: float = 0  # the estimates in that sum
    estimated_calls: int = 0
    unpriced_calls: int = 0
    estimates: dict[str, float | None] = field(default_factory=dict)  # of the latest calls, until a cost replaces them
    has_reports: bool = False  # a cost has named its call
    unmatched_usd: float = 0  # costs that name no call
    unmatched_calls: int = 0
    series_usd: dict[str, float] = field(default_factory=dict)
    series_tokens: dict[str, int] = field(default_factory=dict)
    # From the latest running total that covered every call so far.
    offset_usd: float = 0  # how far it was from their sum
    covered_at: SentTime | None = None
    covered_tokens: int = 0  # those of calls that it covers, and that have not arrived
    turn_usd: float = 0  # what the turn is known to have spent itself
    share: Share = field(default_factory=Share)
    idle_usd: float = 0  # since the turn's last progress
    usage_at: HostTime | None = None
    unpriced_model: str | None = None  # the latest that has no price
    copied: bool = False  # the run began with another run's history
    chart: ProgressChart = field(default_factory=ProgressChart)


@dataclass(slots=True)
class Outcome:
    check: Check | None = None
    pins: Pins | None = None
    others: Others = "none"
    changed_by_others: bool = False  # a check has since found something else, which does not count for this run
    probed_on: str | None = None  # the host of the latest probe


@dataclass(slots=True)
class Service:
    seen: bool = False  # alive
    instances: dict[str, bool] = field(default_factory=dict)  # the living runs, each with whether its death would show
    latest: str | None = None  # the instance that was last heard, or has last left
    loss: Loss | None = None  # of the latest to leave, unless another has been heard since
    working_until: HostTime = 0  # by the progress of its runs
    waiting: bool = False  # the latest instance is, and is not known to be dead
    stopped_at: HostTime = 0  # when an instance last left on purpose
    failing_since: HostTime | None = None
    back_since: HostTime | None = None


@dataclass(frozen=True, slots=True)
class Basis:
    """What a finished turn's verdict rests on."""

    evidence: str
    outcome: str | None  # the version of the task's outcome
    directory: str | None


@dataclass(slots=True)
class RunRecord:
    id: str
    identity: Identity
    turn: Turn
    liveness: Liveness
    timers: Timers
    waits: Waits = field(default_factory=Waits)
    progress: Progress = field(default_factory=Progress)
    cost: Cost = field(default_factory=Cost)
    cap: CapUse = field(default_factory=CapUse)
    outcome: Outcome = field(default_factory=Outcome)
    handling: Handling = field(default_factory=Handling)
    basis: Basis | None = None  # only while the turn has a result
    service: Service | None = None  # only if it stands for a whole `always_on` task, and so has no turns
    closed: bool = False
    dismissed: bool = False  # an operator closed it, so only a new turn opens it again
    window: Window | None = None
    verdict: Verdict | None = None
    verdict_at: HostTime = 0

    @property
    def task(self) -> str | None:
        return self.identity.task

    @property
    def incident(self) -> Incident | None:
        return self.handling.incident

    @property
    def stopped(self) -> bool:
        return self.turn.stop is not None

    @property
    def is_instance(self) -> bool:
        """It is a process of a service, which is idle whenever it has no turn under way."""
        return self.identity.always_on and not (self.service or self.identity.hosted)

    @property
    def began_at(self) -> float:
        """When the turn began, by this host's clock."""
        return self.turn.at if self._shares_the_clock else self.turn.arrived_at

    @property
    def stopped_at(self) -> float | None:
        stop = self.turn.stop
        return None if stop is None else min(stop.at, stop.arrived_at) if self._shares_the_clock else stop.arrived_at

    @property
    def _shares_the_clock(self) -> bool:
        """If not, its dates cannot be compared with those of other runs, and its events' arrivals stand in."""
        return self.identity.local and not self.turn.clock_behind

    @property
    def ended(self) -> EndStatus | None:
        stop = self.turn.stop
        return stop.how if stop and stop.how != "claim" else None

    @property
    def is_capped(self) -> bool:
        stop = self.turn.stop
        return stop is not None and stop.how == "error" and stop.reason == CAP_REACHED

    @property
    def given_id(self) -> str:
        return self.identity.given_id or self.id

    @property
    def is_waiting(self) -> bool:
        """For anything but a tool, which can hang."""
        return self.service.waiting if self.service else any(wait.kind != "tool" for wait in self.waits.open.values())

    @property
    def gone(self) -> bool:
        """Its process is known to have left, in good order or not."""
        processes = self.liveness.processes
        return all(each.state == "gone" for each in processes.values()) if processes else self.liveness.exited

    def take_verdict(self, window: Window, verdict: Verdict) -> bool:
        """Whether it differs from the last."""
        earlier, self.window, self.verdict = self.verdict, window, verdict
        if earlier is None or earlier.state != verdict.state:
            self.verdict_at = self.timers.clock
        return not verdict.same_as(earlier)
