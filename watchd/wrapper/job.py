"""What `watchd run` was asked to do."""

import contextlib
import os
import secrets
import shutil
import socket
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from watchd.adapter import adapter_classes
from watchd.system.branch import branch_of

# A CI job checks out a commit, not a branch.
_CI_BRANCH = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH")


@dataclass(frozen=True, kw_only=True)
class Job:
    command: list[str]
    run: str
    task: str | None
    labels: dict[str, str] = field(default_factory=dict)
    verify: bool = False
    cap_s: float | None = None
    cap_usd: float | None = None
    heartbeat_s: float = 5
    began_at: float = field(default_factory=time.time)
    began_monotonic: float = field(default_factory=time.monotonic)
    mark: str = field(default_factory=lambda: secrets.token_hex(8))  # on its own events, and on its command's processes

    @cached_property
    def is_an_agent(self) -> bool:
        """And not a script of the same name, which may do more once the agent has stopped."""
        program = self.command[0]
        if Path(program).name not in {getattr(adapter, "program", None) for adapter in adapter_classes().values()}:
            return False
        with contextlib.suppress(OSError), Path(shutil.which(program) or program).open("rb") as file:
            return (first := file.readline(200)).startswith(b"\x7fELF") or b"node" in first
        return False

    def description(self) -> dict[str, Any]:
        """The fields of its `start` event."""
        workdir = Path.cwd()
        branch = branch_of(workdir) or next(filter(None, map(os.environ.get, _CI_BRANCH)), None)
        anew = self.run != os.environ.get("WATCHD_RUN")  # else it is a part of the run that started it
        where = {"host": socket.gethostname(), "workdir": str(workdir), "branch": branch}
        return where | {"pid": os.getpid(), "labels": self.labels or None, "new_turn": anew}
