"""The class that every adapter extends, and what it is handed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from watchd.errors import BadInputError
from watchd.events import Event, Sender
from watchd.orders import Message
from watchd.privacy.redactor import Redactor
from watchd.tasks.types import Model

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.routing import Route


@dataclass
class Batch:
    """What one look at a source found. The cursors are committed together with the events."""

    events: list[Event] = field(default_factory=list)
    cursors: dict[str, Any] = field(default_factory=dict)  # None deletes one
    errors: dict[str, str] = field(default_factory=dict)  # why a run cannot be read; "" stands for all runs
    skipped: int = 0
    more: bool = False  # it left a backlog, so the next look follows at once
    unfinished: set[str] = field(default_factory=set)  # the runs whose records it has not read to the end


@dataclass(frozen=True)
class Endpoint:
    """Where a runtime should send its evidence."""

    url: str
    token: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFacts:
    """What an adapter is told of a run. The fields after `stopped` serve the built-in adapters, and may change."""

    id: str
    route: Mapping[str, str]  # what its `start` events said about how to reach it
    interactive: bool
    stopped: bool  # its turn has a claim or an end
    idle: bool = False  # it is at its prompt
    ended: bool = False  # its turn has an end
    followed: bool = False  # all its evidence comes from a source that watchd reads
    runtime_down: bool = False
    cost_usd: float = 0  # of its turn


class Intake(Protocol):
    """The daemon, as an adapter's routes see it."""

    @property
    def adapters(self) -> Mapping[str, Adapter]: ...

    async def read_body(self, request: Request) -> bytes:
        """Decompressed. Raises an HTTP error for a body past the size limit."""

    def is_local(self, request: Request) -> bool: ...

    def nodes(self) -> Sequence[str]:
        """This node's name, then those of the absent nodes that it stands in for. Empty with SQLite."""

    def takes_token(self, token: str) -> bool | None:
        """For a server that `listen` runs. None without `auth`: that server must then stay on loopback."""

    async def accept(
        self, adapter: Adapter, events: Sequence[Event], *, local: bool, skipped: int = 0, followed: bool = False
    ) -> int:
        """Returns once the events are committed, with the number that were new. Raises `UnavailableError`.

        `followed` marks events from a source, whose runs are uncertain while that source cannot be read.
        """

    async def report(self, adapter: Adapter, error: str | None) -> None:
        """Says why the source that `listen` serves cannot be read, or, with None, that it can again."""

    async def collect(self, runs: Sequence[str], *, wait_s: float) -> tuple[list[Message], bool]:
        """The messages to put in the reply, and whether a stopping run should still be held.

        Waits up to `wait_s`, and never longer than the task's `hold`, while a nudge may yet come.
        A message is handed out once, so the caller must deliver it.
        """


class Adapter:
    version: ClassVar[str] = "1"
    Settings: ClassVar[type[Model]] = Model  # the keys under `sources.<name>`
    scans_apart: ClassVar[bool] = False  # `scan` of a file needs nothing from earlier files, so any process may do it
    hosts_runs: ClassVar[bool] = False  # one server runs them all, and is what an `always_on` task watches

    def __init__(self, name: str, settings: Model | None, hasher: Redactor) -> None:
        """`settings` is None if the config does not list this source."""
        self.name, self.hasher = name, hasher

    @classmethod
    def is_installed(cls) -> bool:
        """Whether `watchd init` should list this source. By default, whether the `home` of its settings exists."""
        home = getattr(cls.Settings(), "home", None)
        return isinstance(home, Path) and home.expanduser().is_dir()

    async def diagnose(self, now: float) -> list[str]:
        """For `watchd check --live`: what is wrong with the listed source, each with its fix."""
        errors = dict.fromkeys(self.poll({}, now).errors.values())
        return [f"{error}. Check the path, and run watchd as a user who may read it" for error in errors]

    def sender(self, *, local: bool, followed: bool = False) -> Sender:
        return Sender(self.name, self.version, local, followed)

    def routes(self, intake: Intake) -> list[Route]:
        """HTTP routes. The daemon checks the ingest token before they are called."""
        return []

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        """Reads what is new in a listed source. Called about once a second, in a thread of its own."""
        return Batch()

    async def listen(self, intake: Intake) -> None:
        """For a listed source that needs a connection or a server of its own. Runs until it is cancelled."""

    async def is_up(self) -> bool | None:
        """With `hosts_runs`: whether that server answers now. None if that cannot be told."""
        return None

    def can_tell_if_up(self) -> bool:
        """For `watchd check`: whether its settings let `is_up` answer."""
        return False

    def route(self, run: RunFacts, kind: str) -> Literal["reply", "push"] | None:
        """How a message of this kind would reach the run now. No I/O."""
        return None

    async def push(self, route: Mapping[str, str], message: Message) -> None:
        """Delivers a message whose route is `push`. Raises OSError if it cannot."""
        raise NotImplementedError

    def how_a_cap_stops(self) -> str | None:
        """For `watchd check`, in words that follow "by". None if its runs take no halt and name no process."""
        return None

    def resume_command(self, run: RunFacts, text: str, budget_usd: float) -> list[str] | None:
        """The command that continues an exited run, if there is one. No I/O."""
        return None

    def resume_environment(self) -> Mapping[str, str]:
        """Variables for that command. The task's `env` overrides them."""
        return {}

    def is_live(self, run: str) -> bool:
        """A last look, just before a resume, for a process that has the run open."""
        return False

    def scan(self, path: Path, skipped: Counter[str]) -> Iterable[Event] | None:
        """The events of a recorded file or folder, or None if it is not this runtime's.

        A folder that no adapter takes is offered file by file. Records that are passed over are counted in `skipped`.
        """
        return None

    def environment(self, endpoint: Endpoint, run: str, task: str | None, environ: Mapping[str, str]) -> dict[str, str]:
        """Variables that make this runtime, started under `watchd run`, report to that run."""
        return {}

    def connect(self, endpoint: Endpoint, home: Path | None) -> Iterator[str]:
        """Wires the runtime to watchd, and yields what the user should know."""
        raise BadInputError(f"{self.name} needs no connecting: it sends its events to {endpoint.url}")

    def disconnect(self, home: Path | None) -> Iterator[str]:
        raise BadInputError(f"{self.name} has nothing to remove")


def adapter_classes() -> dict[str, type[Adapter]]:
    return {point.name: point.load() for point in sorted(entry_points(group="watchd.adapters"), key=lambda p: p.name)}
