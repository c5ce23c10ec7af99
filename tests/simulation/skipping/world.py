"""Plays one script on each engine, and requires the same verdicts, notices, probes and actions at the same times."""

import re
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from random import Random
from unittest import mock

from watchd.adapters.native import Native

from tests.timeline import START
from watchd.cluster.single import Single
from watchd.engine import controls, ingest, queries, run_cache
from watchd.engine.engine import Engine
from watchd.events import Event
from watchd.orders import ActionEnded, Evidence, LookResult, MessageRequest, ProbeOrder
from watchd.privacy.redactor import Redactor
from watchd.recovery import incidents, looks
from watchd.store.database import Store
from watchd.verdicts import ordinary
from watchd.verdicts.judge import as_of

from ..breaks import always, instead
from ..daemon import empty_database
from ..ledger import BrokenPromiseError
from .script import LENGTH_S, retry_of, script_of


class SkippingWorld:
    def __init__(self, seed, path):
        self.seed, self.path = seed, path
        self.story, self.counts = [], Counter()

    def play(self):
        all_in_memory = mock.patch.multiple(run_cache, LIVE_KEPT=1000, FINISHED_KEPT=1000)
        with always(ordinary, "_was_at_work", False), always(looks, "_is_at_rest", False), all_in_memory:
            expected = self._watch("without skipping")
        self.story = self._watch("with skipping")
        for found, wanted in zip_longest(self.story, expected):
            if found != wanted:
                raise BrokenPromiseError("skipping_changes_nothing", _difference(found or "", wanted or ""))

    def _watch(self, name):
        def count(respond, response):
            run = response.run
            kind = "at work" if run.liveness.contact_at == response.now else "finished" if run.basis else None
            self.counts[f"looks at runs {kind} {name}"] += bool(kind)
            respond(response)

        with instead(incidents, "respond", count), closing(Watcher(self.seed, self.path.with_name(name))) as watcher:
            return watcher.play(script_of(Random(self.seed)))


def _difference(found, wanted):
    start = max(0, next(at for at, (one, other) in enumerate(zip_longest(found, wanted)) if one != other) - 100)
    shown = [line[:100] + " ... " + line[start : start + 200] if start else line[:300] for line in (found, wanted)]
    return "\n{}\nin place of\n{}".format(*shown)


class Watcher:
    """One engine. What a probe finds, or an action does, depends only on the seed, the run and the time."""

    def __init__(self, seed, path):
        path.write_bytes(empty_database())
        self.seed, self.store, self.engine = seed, Store(f"sqlite:///{path}"), None
        self.store._db.connection.execute("PRAGMA synchronous=OFF")
        self.native = Native("native", None, Redactor(self.store.key))
        self.time, self.down_until, self.story = 0, 0, []
        self.agenda, self.jobs, self.listed_at = defaultdict(list), [], set()

    def close(self):
        self.store.close()

    def play(self, script):
        for at, name, argument in script:
            self.agenda[at].append(partial(getattr(self, name), argument))
        for self.time in (step / 8 for step in range(8 * LENGTH_S)):
            for call in self.agenda.pop(self.time, ()):
                call()
            if self.time % 1 == 0 and self.time >= self.down_until:
                self.jobs.append(self._tick)
            told = []
            while self.jobs and self.time >= self.down_until:
                told += self._commit()
            # Runs that are due together are judged in no particular order.
            self.story += sorted(f"{self.time:7.3f}  {_in_words(each)}" for each in told)
        return self.story

    def _tick(self, engine):
        if engine.tick():
            self.jobs.append(self._tick)
        elif self.time in self.listed_at:
            self.jobs.append(_listed)

    def _commit(self):
        jobs, self.jobs = self.jobs, []
        answers, effects = self.engine.transact(START + self.time, jobs)
        for order in sorted(effects.orders, key=repr):
            self._perform(order)
        for notice in effects.notices:
            if notice.type == "approval.requested":
                random, name = self._random(notice.data["run"]), notice.data["approval"]["id"]
                decide = partial(controls.decide, name=name, approve=random.random() < 0.7, by="oncall")
                self._later(random.choice([2, 7, 1000]), decide)
        notices = [replace(each, id="") for each in effects.notices]
        return [*effects.lines, *effects.orders, *notices, *filter(None, answers)]

    def _random(self, *about):
        return Random(repr((self.seed, self.time, about)))

    def _later(self, seconds, job):
        self.agenda[self.time + seconds].append(lambda: self.jobs.append(job))

    def _perform(self, order):
        random = self._random(order.run, getattr(order, "probe", None))
        if isinstance(order, ProbeOrder):
            found = {
                "outcome": random.choice(["pass", "pass", "fail", "fail", "fail", "error"]),
                "progress": random.choice([None, 0, 0, self.time, self.time, self.time]),
                "reachable": float(random.random() < 0.9),
            }
            self._later(random.choice([0.125, 0.125, 1, 6]), _taken(order.answer(found.get(order.probe))))
        elif order.verb in ("start", "undo", "adopt"):
            ended = ActionEnded(order.run, order.incident, order.verb, random.choice(["done", "failed"]))
            self._later(random.choice([1, 4, 18]), _taken(ended))
            if order.verb == "start" and random.random() < 0.5:
                for seconds, fields in retry_of(random, order.run, f"r{int(8 * self.time)}{random.randrange(99)}"):
                    self.agenda[self.time + 1 + seconds].append(partial(self.send, fields))

    def send(self, fields):
        """Even-numbered runs ask for messages, and the others are read from a source."""
        fields, asks = dict(fields), int(fields["run"][1:]) % 2 == 0
        event = Event(at=START + self.time - fields.pop("age_s", 0), **fields)
        self.jobs.append(_taken(Evidence(self.native.sender(local=True, followed=not asks), [event])))
        if asks:
            self.jobs.append(lambda engine: ingest.take(engine, MessageRequest([event.run]))[0])

    def list_runs(self, _):
        self.listed_at.add(self.time)

    def reload(self, config_and_words):
        self.config, words = config_and_words
        self.story.append(f"{self.time:7.3f}  {words}")
        if self.engine:
            self.jobs.append(partial(Engine.reconfigure, config=self.config))
        else:
            self.restart(0)

    def restart(self, chance):
        """In good order. After a crash, the downtime counts from a sign of life that a busier engine stores sooner."""
        if self.engine:
            self.jobs.append(self.engine.cluster.leave)
            self.story += sorted(f"{self.time:7.3f}  {_in_words(each)}" for each in self._commit())
        self.engine = Engine(self.config, self.store, {"native": self.native}, Single())
        self.suspend(chance)

    def suspend(self, chance):
        self.down_until = self.time + int(chance * 20)

    def pause(self, chance):
        for seconds, on in ((0.125, True), (1 + int(chance * 40), False)):
            self._later(seconds, _quiet(partial(controls.pause, on=on, reason=None, by="oncall")))

    def silence(self, chance):
        until = START + self.time + 1 + int(chance * 40)
        self.jobs.append(partial(controls.add_silence, task="a", run=None, until=until, reason="-", by="oncall"))

    def dismiss(self, chance):
        self.jobs.append(partial(controls.close_run, name=_some_run(chance), by="oncall"))
        self._later(1 + int(chance * 999) % 30, partial(controls.reopen_run, name=_some_run(chance), by="oncall"))

    def acknowledge(self, chance):
        def job(engine):
            run = engine.find(_some_run(chance))
            return run and run.incident and controls.acknowledge(engine, run.incident.id, "oncall")

        self.jobs.append(job)

    def process(self, chance):
        self.jobs.append(_taken(LookResult([], [(_some_run(chance), 42, "gone")])))

    def source_error(self, chance):
        for seconds, errors in ((0.125, {"": "no access"}), (1 + int(chance * 30), {})):
            self._later(seconds, _taken(LookResult([Evidence(self.native.sender(local=True), [], errors=errors)], [])))


def _in_words(told):
    """A record that has been read back has `1.0` for `1`."""
    return re.sub(r"\.0\b", "", str(told))


def _some_run(chance):
    return f"r{int(chance * 3)}"


def _quiet(job):
    return lambda engine: job(engine) and None


def _taken(result):
    return _quiet(partial(ingest.take, result=result))


def _listed(engine):
    """All that users can see of each run."""
    runs = queries.list_runs(engine, limit=50)["runs"] + queries.list_runs(engine, closed=True, limit=50)["runs"]
    runs = [run for run in runs if _is_current(engine, run)]
    return [(_rounded(run), queries.show_run(engine, run["run"])["results"]) for run in runs]


def _is_current(engine, view):
    """A run whose verdict is about to change is shown as of its last look."""
    run = engine.find(view["run"])
    return run.closed or as_of(run, engine.catalog, engine.downtime, engine.now).timers.clock == engine.now


def _rounded(value):
    """The last digits of a sum of seconds depend on the steps that made it."""
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    return round(value, 4) if isinstance(value, float) else value
