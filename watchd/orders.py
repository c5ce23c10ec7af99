"""All that passes between the engine and a worker. It is plain data, the same in one process and as JSON."""

from dataclasses import dataclass
from typing import Literal

from watchd.units import HostTime

Probe = Literal["progress", "reachable", "outcome", "pins"]
ProcessState = Literal["alive", "stopped", "gone"]


@dataclass(frozen=True, slots=True)
class Reading:
    """What a progress or reachability probe found."""

    at: HostTime  # when the probe began
    value: float | None = None
    error: str | None = None
    version: str | None = None
    content: str | None = None  # in place of a value: a digest, which is progress if it is new


@dataclass(frozen=True, slots=True)
class Check:
    """What the outcome's predicates found."""

    at: HostTime  # when the check began
    stops: int  # the run's, then: a later claim or end outdates the check
    version: str | None
    status: Literal["pass", "fail", "error"]
    missing: str | None = None
    rubric: str | None = None  # its version, if an evaluator was asked
    confidence: float | None = None  # the evaluator's


@dataclass(frozen=True, slots=True)
class Pins:
    """The digest of each of the outcome's pins, for those that were seen as they stood before the run."""

    version: str | None
    digests: dict[str, str]
