"""Finds the sessions of the command's agents that send no hooks, and says so where it cannot.

Only a living process shows which session is its own, so the search is fastest while an agent is starting.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Sequence

import psutil

from watchd.adapter.usage_follower import UsageFollower
from watchd.wrapper.account import say
from watchd.wrapper.job import Job

# The shortest pause in seconds, and the share of a core that the search may take.
_USUAL = 0.1, 0.02
_WHILE_STARTING = 0.01, 0.25
_NEXT_START_S = 2  # a loop starts its next agent soon after
_LAST_LOOK_S = 5


class AgentSearch:
    def __init__(self, job: Job, followers: Sequence[UsageFollower]) -> None:
        self._job, self._followers = job, followers
        self._pids: set[int] = set()
        self._descendants: dict[int, psutil.Process] = {}
        self._told: set[str] = set()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Enter it before the command starts."""
        self._pids, over = set(psutil.pids()), threading.Event()
        thread = threading.Thread(target=self._repeat, args=[over], name="agent search", daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join(_LAST_LOOK_S)  # it may be reading an agent's home that hangs

    def _repeat(self, over: threading.Event) -> None:
        pause_s, quick_until, took_s = _USUAL[0], 0.0, 0.0
        while not over.wait(pause_s):
            began = time.thread_time()
            if self.look(time.time()):
                quick_until = time.monotonic() + _NEXT_START_S
            shortest_s, share = _WHILE_STARTING if time.monotonic() < quick_until else _USUAL
            earlier_s, took_s = took_s, time.thread_time() - began
            pause_s = max(shortest_s, min(earlier_s, took_s) / share)  # one slow look must not hide a whole session
        self.look(time.time())

    def look(self, now: float) -> bool:
        """Whether an agent's session is still to be found."""
        self._update_descendants()
        starting = False
        for follower in self._followers:
            for process in self._descendants.values():
                follower.note_process(process, self._job.run, self._job.began_at, now)
            starting |= follower.awaits_a_session(now)
            if follower.has_missed and (program := follower.program) not in self._told:
                self._told.add(program)
                say(
                    f"the command started a `{program}` whose session file could not be identified,"
                    " so what it spends counts toward no cost and no cap"
                )
        return starting

    def _update_descendants(self) -> None:
        """It reads only the new processes, as a host may have thousands."""
        earlier, self._pids = self._pids, set(psutil.pids())
        self._descendants = {pid: it for pid, it in self._descendants.items() if pid in self._pids}
        for pid in self._pids - earlier:
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if any(parent.pid == os.getpid() for parent in process.parents()):
                    self._descendants[pid] = process
