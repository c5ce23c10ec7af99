"""True time, the host's idea of it, and everything that is going to happen."""

import heapq
import itertools

from tests.timeline import START


class Clock:
    def __init__(self):
        self.true, self.error, self.stepped_back = 0.0, 0.0, 0.0
        self._agenda, self._order = [], itertools.count()

    @property
    def wall(self):
        return START + self.true + self.error

    @property
    def aged(self):
        """To watchd, a jump forward is time that has passed, and a step back does not undo that."""
        return self.wall + self.stepped_back

    def after(self, seconds, call):
        heapq.heappush(self._agenda, (self.true + seconds, next(self._order), call))

    def spawn(self, process):
        """A process is a generator that yields how long it sleeps."""
        if (seconds := next(process, None)) is not None:
            self.after(seconds, lambda: self.spawn(process))

    def run(self, seconds):
        end = self.true + seconds
        while self._agenda and self._agenda[0][0] <= end:
            self.true, _, call = heapq.heappop(self._agenda)
            call()
        self.true = end
