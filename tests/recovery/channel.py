"""One channel of an owner on a timeline, served as the daemon serves it, with a service that the test scripts."""

from watchd.notify.backlog import Attempt, next_attempt
from watchd.notify.links import with_links


class Channel:
    def __init__(self, t, owner="ops", position=0):
        self.t, self.owner, self.position = t, owner, position
        self.failure = None  # an error, or a function that gives one or None for a notice
        self.tries, self.received = [], []

    def serve(self):
        """Sends all that is due."""
        t = self.t
        answer = t.do(next_attempt, self.owner, self.position)
        while isinstance(answer, Attempt) or answer == 0:
            sent = failure = None
            if answer:
                sent, notice = answer, with_links(answer.notice, t.store.key, t.config.settings)
                failure = self.failure(notice) if callable(self.failure) else self.failure
                self.tries.append(t.now)
                if not failure:
                    self.received.append(notice)
            answer = t.do(next_attempt, self.owner, self.position, sent, failure)
        return answer

    def wait(self, duration, step=1):
        """The engine ticks, and the channel is served, once each `step` seconds."""
        end = self.t.now + duration
        self.serve()
        while self.t.now < end:
            self.t.now = min(self.t.now + step, end) - 1
            self.t.wait(1)
            self.serve()

    def types(self):
        self.serve()
        return [notice.type for notice in self.received]


def with_pager(keys, address="http://127.0.0.1:9/pager"):
    """For a timeline's `more`: the owner `pager`, whose first channel has those keys."""
    return f'#\n  pager: [{{webhook: "{address}", {keys}}}, {{webhook: "http://127.0.0.1:9/log"}}]\n'
