"""Carries a worker's requests as bytes, and stands in for the daemon's routes."""

from dataclasses import replace
from functools import partial

from watchd import wire
from watchd.engine import from_workers
from watchd.engine.vetting import vetted
from watchd.errors import RefusedError

_ANSWERS = {"hello": wire.Welcome, "report": wire.Receipt, "poll": wire.Orders}
_BATCH_S = 0.5  # requests share commits, which keeps a seed cheap


class Once:
    """Only the first call counts."""

    def __init__(self, call):
        self._call = call

    def __call__(self, *arguments):
        call, self._call = self._call, None
        if call:
            call(*arguments)


class Network:
    def __init__(self, world):
        self.world, self._polls, self._commit_at, self._after_silence = world, {}, 0.0, False

    def ask(self, host, route, message, wait_s, seconds, answered):
        """`answered` gets the reply, the status of a refusal, or None."""
        world, answered, body = self.world, Once(answered), wire.encode(message)
        self.world.clock.after(seconds, partial(answered, None))

        def reply(answer):
            if isinstance(answer, _ANSWERS[route]):
                answer = wire.decode(_ANSWERS[route], wire.encode(answer))
            self._carry(host, (route, "replies"), partial(answered, answer), partial(answered, None))

        routes = {
            "hello": partial(self._hello, host.tasks),
            "report": self._report,
            "poll": partial(self._poll, wait_s),
        }
        serve = partial(routes[route], host, reply)
        for _ in range(1 + world.faults.strikes("duplicates", 0.1)):
            self._carry(host, (route,), lambda: serve(wire.decode(type(message), body)), partial(answered, None))

    def _carry(self, host, ways, arrive, fail):
        world, random, faults = self.world, self.world.random, self.world.faults
        cut = faults.raging and any(world.clock.true < host.cut_until.get(way, 0) for way in ways)
        if cut or faults.strikes("loss", 0.04):
            if random.random() < 0.7:  # else only the timeout shows it
                world.clock.after(0.1, fail)
        else:
            late = faults.strikes("delays", 0.25 if "hello" in ways else 0.06)
            world.clock.after(random.uniform(0, random.choice([2, 5, 20])) if late else 0.02, arrive)

    def _do(self, job, reply, committed, then=None):
        daemon, clock = self.world.daemon, self.world.clock
        daemon.submit(
            job,
            committed=lambda result: isinstance(result, RefusedError) or committed(result),
            replied=lambda result: (
                reply(result.status) if isinstance(result, RefusedError) else (then or reply)(result)
            ),
            failed=partial(reply, None),
        )
        if self._commit_at <= clock.true:
            self._commit_at = clock.true + _BATCH_S
            clock.after(_BATCH_S, daemon.commit_waiting)

    def _hello(self, tasks, host, reply, hello):
        job = partial(from_workers.greet, name=host.token, hello=hello)
        self._do(job, reply, lambda _: self.world.ledger.greeted(host, tasks))

    def _report(self, host, reply, report):
        results = list(vetted(report, self.world.hasher, self.world.clock.wall))
        job = partial(from_workers.take_report, name=host.token, report=report, results=results)
        self._do(job, reply, partial(self.world.ledger.reported, host, report))

    def _poll(self, wait_s, host, reply, poll):
        clock, key, woken = self.world.clock, from_workers.key_of(host.token, poll.instance), []
        self.wake([key])
        self._polls[key] = ends = [partial(woken.append, True)]

        def answer(orders):
            began, life = clock.true, self.world.daemon.life
            end = Once(
                lambda: (
                    reply(replace(orders, now=orders.now + clock.true - began))
                    if life == self.world.daemon.life
                    else reply(None)
                )
            )
            ends.append(end)
            clock.after(0 if orders.are_new or woken else min(orders.wait_s, wait_s), end)

        self._after_silence |= clock.true - self.world.ledger.heard[host].polled_at > 5
        job = partial(from_workers.poll, name=host.token, request=poll)
        self._do(job, reply, partial(self.world.ledger.polled, host), answer)

    def ends_a_silence(self):
        """Whether a poll has come, since the last question, from a worker that had not polled for a while."""
        answer, self._after_silence = self._after_silence, False
        return answer

    def wake(self, keys=None):
        """Ends the polls that the daemon keeps open."""
        for key in sorted(self._polls if keys is None else keys):
            for end in self._polls.pop(key, ()):
                end()
