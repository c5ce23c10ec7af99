"""The one shape that every adapter turns its runtime's records into."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

NativeKind = Literal[
    "start", "turn", "heartbeat", "tool_start", "tool", "usage", "progress", "wait", "resume", "claim", "idle", "end"
]
# The rest come only from adapters.
Kind = Literal[
    NativeKind,
    "cost",  # dollars that arrive apart from their call's tokens
    "exit",  # the process left in good order
    "reach",  # whether the runtime that hosts the run answers, in `ok`
    "nudge_seen",
    "worktree",  # the agent now works in the worktree at `workdir`, or has left it if that is None
]
DependencyKind = Literal["approval", "input", "external", "tool", "background", "rate_limit"]
EndStatus = Literal["ok", "error", "cancelled"]

NEEDS_PERSON = ("approval", "input", "external")
# Keys in a run's route, by which a built-in adapter tells watchd more.
NO_RESUME = "watchd.no_resume"  # why it cannot be resumed
ROUTINE = "watchd.routine"  # its turn began on a timer, and has so far done only what earlier ones did
STOPPABLE = "watchd.stoppable"  # it obeys a halt in the reply to its request
WRAPPED = "watchd.wrapped"  # `watchd run` started it, as the `agent` itself or as any other `command`
OWN_CAP = "watchd.cap_usd"  # from `--cap-usd`
CAP_REACHED = "cap_reached"  # the reason of an end in error, if a cap stopped the run
MAX_ID_LENGTH = 200
MAX_RUNS = 200_000  # open in a daemon, or read by one scan


@dataclass(slots=True)
class Stage:
    """A phase of a run, for runtimes that report them. `watchd explain` lists them."""

    name: str
    ms: float | None = None
    ok: bool = True
    reasons: list[str] = field(default_factory=list)


class ModelCall(NamedTuple):
    """All that the price of a model call depends on, as in the fields of a usage event."""

    model: str | None = None
    provider: str | None = None
    tier: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None


@dataclass(slots=True)  # not `kw_only`, whose defaults take half as long again to fill in
class Event:
    """One fact about a run. It holds nothing private: `args` and `result` are hashes.

    `at` orders events, and None means "after everything so far". Windows are measured by arrival instead,
    so a sender with a wrong clock cannot cause a wrong verdict.
    """

    run: str
    kind: Kind
    at: float | None = None
    id: str | None = None  # a repeat within the run is dropped
    origin: str | None = None  # a repeat in any run is dropped, for runtimes that copy history into a new run
    task: str | None = None
    retry_of: str | None = None
    reports_steps: bool = False  # so a window without steps means no progress, not missing evidence

    # start; `pid` also for exit, and `workdir` for worktree
    workdir: str | None = None
    host: str | None = None
    pid: int | None = None
    born: float | None = None  # seconds after boot at which the process began; tells it from a reused pid
    written_by: float | None = None  # the latest that an undated event can be from; a younger process is not the run's
    interactive: bool | None = None
    labels: dict[str, str] | None = None
    branch: str | None = None  # also for worktree
    evidence: str | None = None  # where an operator can inspect the run
    route: dict[str, str] | None = None  # what the adapter needs in order to reach the run later
    stages: list[Stage] | None = None
    new_turn: Literal["never", "if_stopped", "always"] = "never"  # for senders that may use a run's id again

    # tool_start, tool
    agent: str | None = None  # the subagent that took the step; None for the run's main agent
    call: str | None = None
    name: str | None = None
    args: str | None = None
    result: str | None = None
    ok: bool = True

    # usage, cost; `call` joins a cost to the usage whose estimate it replaces
    model: str | None = None
    provider: str | None = None
    tier: str | None = None  # a speed or class of service that has its own prices, such as `fast` or `flex`
    calls: int = 1
    input_tokens: int | None = None  # with the cache's reads and writes
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # those of the writes that are kept for an hour
    cost_usd: float | None = None  # if None, watchd makes an estimate
    estimated: bool = False  # `cost_usd` is the adapter's own estimate
    series: str | None = None  # if set, `cost_usd` and the tokens are the running totals of this series
    # For a usage that corrects earlier ones: the calls to estimate instead of its own, each so often. -1 takes back.
    recount: list[tuple[ModelCall, int]] | None = None

    # progress
    value: float | None = None

    # wait, resume, end
    key: str = ""  # empty for a declared wait; a resume ends every wait whose key starts with its own
    dependency: DependencyKind = "external"
    reason: str | None = None
    owner: str | None = None
    due: float | None = None
    due_in: float | None = None
    outlasts_error: bool = False  # the process will exit in error because of this wait, which is no failure
    status: EndStatus = "ok"
    leaves: bool = False  # on an end: it is the sender's own, not only that of a turn
    maybe_paused: bool = False  # on a claim: this runtime looks the same when it pauses for approval

    def identities(self) -> list[str]:
        """The names under which this event is remembered, so that it counts once."""
        names = [f"{self.run}\n{self.id}"] if self.id else []
        return [*names, f"\n{self.origin}"] if self.origin else names


@dataclass(frozen=True, slots=True)
class WorkerId:
    """One `watchd worker`, or one `watchd run` with a worker's token."""

    key: str  # tells it from all others
    name: str  # its token's, which many may share
    host: str


@dataclass(frozen=True, slots=True)
class Sender:
    """How a batch of events reached watchd."""

    runtime: str
    version: str  # the adapter's
    local: bool = False
    followed: bool = False  # read from a source, not sent to watchd
