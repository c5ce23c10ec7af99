"""Reports a custom Python agent's run to watchd. It never waits for an absent watchd, and raises only at a cap.

with watch("publish") as run:
    for count, page in enumerate(pages):
        write(page)
        run.progress(count)
    if nudge := run.claim():
        fix(nudge)
"""

import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from watchd.events import CAP_REACHED
from watchd.reporter import Reporter, new_run_id

__all__ = ["CapReached", "Run", "watch"]

_HEARTBEAT_S = 10
_LONGEST_HOLD_S = 65
_LAST_WORDS_S = 2


class CapReached(BaseException):
    """The run is past its task's `cap`. Like `KeyboardInterrupt`, it passes through `except Exception`."""


class Run:
    """Get one from `watch`. Its methods may be called from any thread.

    Once watchd has stopped the run at its cap, `progress`, `tool` and `usage` report and then raise `CapReached`.
    """

    def __init__(self, name: str, reporter: Reporter) -> None:
        self.id, self._reporter = name, reporter

    def progress(self, value: float) -> None:
        """A number that rises. The first is the baseline, and only a new best counts."""
        self._report("progress", value=value)

    def tool(
        self, name: str, args: object = None, result: object = None, *, ok: bool = True, agent: str | None = None
    ) -> None:
        """A finished step. watchd keeps only hashes of `args` and `result`. `agent` names the subagent that took it."""
        self._report("tool", name=name, args=args, result=result, ok=ok, agent=agent)

    def usage(
        self,
        *,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost_usd: float | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cache_write_1h_tokens: int | None = None,
        provider: str | None = None,
    ) -> None:
        """One model call. `input_tokens` includes the cached ones. Without `cost_usd`, watchd estimates it."""
        self._report(
            "usage",
            model=model,
            provider=provider,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
            cache_write_1h_tokens=cache_write_1h_tokens,
            cost_usd=cost_usd,
        )

    def _report(self, kind: str, **fields: object) -> None:
        if stopping := self._reporter.must_stop:  # at once, so that no signal cuts the agent's own cleanup short
            self._reporter.send("end", status="error", reason=CAP_REACHED)
        self._reporter.send(kind, **fields)
        if stopping:
            raise CapReached(f"watchd has stopped the run {self.id} at its cap")

    @contextmanager
    def wait(
        self, reason: str, *, dependency: str = "external", owner: str | None = None, due: str | None = None
    ) -> Iterator[None]:
        """The run is `waiting` for the length of the block. `due` is a duration such as "2h", or a time."""
        self._reporter.send("wait", reason=reason, dependency=dependency, owner=owner, due=due)
        try:
            yield
        finally:
            self._reporter.send("resume")

    def claim(self) -> str | None:
        """Says that the work is done, and returns watchd's nudge if it is not.

        This is the one call that blocks: for up to the task's `hold`, while watchd checks the outcome.
        """
        self.nudges()  # one that came earlier is not about this claim
        self._reporter.send("claim")
        self._reporter.drain(_LONGEST_HOLD_S)
        return "\n".join(self.nudges()) or None

    def turn(self) -> None:
        """Begins a new piece of work, which is judged afresh."""
        self._reporter.send("turn")

    def idle(self) -> None:
        """Says that there is nothing to do until the next turn. It is also a heartbeat. For an `always_on` task."""
        self._reporter.send("idle")

    def nudges(self) -> list[str]:
        """Those that have come since the last call. Put them before the model."""
        found = []
        with suppress(IndexError):
            while True:
                found.append(self._reporter.nudges.popleft())
        return found


@contextmanager
def watch(
    task: str | None = None,
    *,
    run: str | None = None,
    url: str | None = None,
    token: str | None = None,
    labels: Mapping[str, str] | None = None,
    heartbeats: bool = True,
) -> Iterator[Run]:
    """Watches the block as one run. Leaving it claims success; an exception ends the run in error, and goes on.

    The defaults come from WATCHD_TASK, WATCHD_RUN, WATCHD_URL and WATCHD_TOKEN. With `heartbeats=False`, only the
    agent's own calls show that it lives, so a loop that hangs misses its task's `heartbeat`.
    """
    env = os.environ
    task = task or env.get("WATCHD_TASK")
    name = run or env.get("WATCHD_RUN") or new_run_id(task)
    common = {"run": name, "task": task, "retry_of": env.get("WATCHD_RETRY_OF")}
    url, token = url or env.get("WATCHD_URL") or "http://127.0.0.1:7318", token or env.get("WATCHD_TOKEN")
    reporter = Reporter(url, token, common, "wait=0.3&stoppable=true", heartbeat_s=_HEARTBEAT_S if heartbeats else None)
    workdir = None
    with suppress(OSError):
        workdir = str(Path.cwd())
    reporter.send("start", pid=os.getpid(), host=socket.gethostname(), workdir=workdir, labels=labels and dict(labels))
    status, reason = "ok", None
    try:
        yield Run(name, reporter)
    except BaseException as error:
        if not (isinstance(error, SystemExit) and not error.code):
            # Only the exception's type: its text may hold a prompt.
            status, reason = "error" if isinstance(error, Exception | SystemExit) else "cancelled", type(error).__name__
        raise
    finally:
        # Under `watchd run`, success is for the command's exit to claim: the script may have more to do.
        if status != "ok" or env.get("WATCHD_COMMAND") is None or name != env.get("WATCHD_RUN"):
            reporter.send("end", status=status, reason=reason)
        reporter.drain(_LAST_WORDS_S)
        reporter.close()
