"""The real engine and store, inside a shell that the simulation can crash, suspend and reload."""

import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from watchd.adapters.native import Native

from tests.timeline import open_runs_of
from watchd.cluster.single import Single
from watchd.engine.engine import Engine
from watchd.errors import StoreError
from watchd.orders import ProbeOrder
from watchd.privacy.redactor import Redactor
from watchd.store.database import Store

TICK_S = 1.2


class CrashError(Exception):
    """The process dies here."""


def _nothing(*_):
    pass


@dataclass
class Job:
    call: object
    committed: object = _nothing  # for the ledger, which sees all
    replied: object = _nothing
    failed: object = _nothing  # it may have been committed all the same


@cache
def empty_database():
    """With a known key, as ids are made from that."""
    with tempfile.TemporaryDirectory() as folder:
        with closing(Store(f"sqlite:///{folder}/db")) as store, store.transaction():
            store.key_values.write("key", {"hash": "00" * 32})
        return Path(folder, "db").read_bytes()


class Daemon:
    def __init__(self, world, path):
        self.world, self.path, self.store = world, path, None
        self.life = 0  # what an earlier process was waiting for is lost
        self.frozen_until = 0.0
        self._waiting, self._fault = [], None
        path.write_bytes(empty_database())

    def start(self):
        self._open()
        self.world.started()
        self.world.clock.spawn(self._serve(self.life))

    def restart(self):
        self.store.close()
        self._open()

    def ask(self, job):
        return self.engine.transact(self.world.clock.wall, [job])[0][0]

    @property
    def open_runs(self):
        return open_runs_of(self.engine)

    def _open(self):
        self.store = Store(f"sqlite:///{self.path}")
        self.store._db.connection.execute("PRAGMA synchronous=OFF")  # no real power is cut
        self.store._db.dialect.do_commit = self._driver_commit
        save = self.store.run_rows.save

        def note_and_save(changed, *more):
            self.saved.update(row.run.id for row, _ in changed)
            save(changed, *more)

        self.saved, self.store.run_rows.save = set(), note_and_save
        self.engine = Engine(
            self.world.config, self.store, {"native": Native("native", None, Redactor(self.store.key))}, Single()
        )

    def crash(self):
        waiting, self._waiting = self._waiting, []
        self.store.close()
        self.store, self.life = None, self.life + 1
        for job in waiting:
            job.failed()
        self.world.clock.after(self.world.faults.downtime(), self.start)

    def submit(self, call, **callbacks):
        if self.store:
            self._waiting.append(Job(call, **callbacks))
        else:
            Job(call, **callbacks).failed()

    def insist(self, call, life, **callbacks):
        """As `JobQueue.insist` does, for as long as the process of that life lasts."""
        if life == self.life:
            self.submit(
                call,
                failed=lambda: self.world.clock.after(1, lambda: self.insist(call, life, **callbacks)),
                **callbacks,
            )

    def _serve(self, life):
        world = self.world
        while life == self.life:
            more_is_due = []
            if world.clock.true >= self.frozen_until:
                world.look_at_processes()
                tick = Job(Engine.tick, committed=more_is_due.append)
                self._waiting.insert(world.random.randint(0, len(self._waiting)), tick)
                self.commit()
            yield 0.01 if any(more_is_due) else world.random.uniform(0.1, TICK_S) if world.faults.raging else TICK_S

    def commit_waiting(self):
        """Without waiting for the next tick."""
        if self._waiting and self.world.clock.true >= self.frozen_until:
            self.commit()

    def _driver_commit(self, connection):
        if self._fault == "crash_before_commit":
            raise CrashError
        if self._fault == "failed_commit":
            raise sqlite3.OperationalError("database or disk is full")  # SQLite need not have rolled back
        connection.commit()

    def commit(self, *, faults=True):
        if self.store is None:
            return
        world, (jobs, self._waiting) = self.world, (self._waiting, [])
        self._fault, self.saved = world.faults.at_commit() if faults else None, set()
        try:
            results, effects = self.engine.transact(world.clock.wall, [job.call for job in jobs])
        except (CrashError, StoreError) as error:
            world.ledger.check(self._fault in ("crash_before_commit", "failed_commit"), "keeps_running", str(error))
            world.note(self._fault)
            answers, unanswered = [], jobs
        else:
            with world.ledger.commit(effects):
                for job, result in zip(jobs, results, strict=True):
                    job.committed(result)
            probes = sorted(
                (each for each in effects.orders if isinstance(each, ProbeOrder)), key=lambda each: each.probe
            )
            answers = [(world.perform, order) for order in effects.orders if order not in probes]
            answers += [(world.probe, order) for order in probes]
            answers += [(world.wake_channels, effects.owners)]
            answers += [(job.replied, result) for job, result in zip(jobs, results, strict=True)]
            done = len(answers) if self._fault != "crash_after_commit" else world.random.randint(0, len(answers))
            answers, unanswered = answers[:done], jobs[max(0, done - (len(answers) - len(jobs))) :]
        for answer, value in answers:
            answer(value)
        for job in unanswered:
            job.failed()
        fault, self._fault = self._fault, None
        if fault in ("crash_before_commit", "crash_after_commit"):
            world.note("crashed")
            self.crash()
