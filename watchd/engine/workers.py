"""The workers on other hosts: what each offers, when it was last heard, and the orders that wait for it.

A worker is `up` while it polls as often as it was told to. Once it is late it is `away`: that time counts toward none
of its runs' windows, and nothing is ordered. After one `lease` more it is `gone`, and its runs are uncertain.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from watchd.adapter import Adapter, adapter_classes
from watchd.config.load import Config
from watchd.engine.open_runs import OpenRuns
from watchd.events import WorkerId
from watchd.orders import ActionOrder, ProbeOrder
from watchd.privacy.redactor import Redactor
from watchd.runs.downtime import Downtime
from watchd.runs.identity import Catalog
from watchd.runs.record import RunRecord
from watchd.store.key_values import KeyValues
from watchd.tasks.offers import joined
from watchd.units import timestamp
from watchd.wire import BUSY_WAIT_S, Hello, codec

SCOPE, HEARD = "workers", "workers_heard"
SLACK_S = 2.5  # for a poll's way there and back
_HEARD_EVERY_S = 30
_FORGET_S = 7 * 86400
_FORGET_SINGLE_RUN_S = 3600  # if it was only cut off, its numbers must still tell a repeat


@dataclass
class WorkerRecord:
    id: WorkerId
    hello: Hello
    node: str | None  # of several nodes, the one that it polls
    away_since: float | None = None  # stored as soon as it is late, so that no restart or failed commit forgets it
    gone: bool = False
    told: bool = False  # the owners have had their notice of this absence
    left: bool = False  # it has said that it will not be back
    away: list[tuple[float, float]] = field(default_factory=list)  # its earlier absences
    source_errors: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass
class Contact:
    heard_at: float
    seen_until: float  # its runs were; after a start, that is later than it was heard
    due_at: float  # its next poll
    orders: list[tuple[float, ActionOrder | ProbeOrder]] = field(default_factory=list)  # each after its time


def catalog_for(config: Config, hello: Hello, node: str | None) -> Catalog:
    """Raises ValueError for offers that no config could give."""
    own, offers = config.catalog, hello.offers
    offered = offers.tasks | {name: offers.defaults for name in own.tasks if name not in offers.tasks}
    tasks = {
        name: joined(own.tasks.get(name), own.defaults, it, offers.utc_offset_s, node) for name, it in offered.items()
    }
    return Catalog(tasks, joined(None, own.defaults, offers.defaults, offers.utc_offset_s, node), own.policies)


class Workers:
    def __init__(self, key_values: KeyValues) -> None:
        self._key_values = key_values
        self.records: dict[str, WorkerRecord] = {}
        self.contacts: dict[str, Contact] = {}  # of those that poll this node
        self._stored_heard_at = 0.0

    def load(self, config: Config, catalog: Catalog, open_runs: OpenRuns, now: float) -> None:
        """It keeps `catalog.of_workers` up to date from then on."""
        self._config, self._catalogs, self._open = config, catalog.of_workers, open_runs
        self._node = config.settings.node if config.settings.is_shared else None
        self._adapters: dict[tuple[str, str], Adapter | None] = {}
        self.records = {}
        self.read(now)

    def read(self, now: float) -> list[str]:
        """Returns the workers whose records differ from those in memory."""
        earlier, self._heard = self.records, self._key_values.read(HEARD)
        self.records = {
            key: codec(WorkerRecord).validate_python(it) for key, it in self._key_values.read(SCOPE).items()
        }
        changed = [key for key, record in self.records.items() if record != earlier.get(key)]
        for key in changed:
            self._take(self.records[key], now)
        for key in (self._catalogs.keys() | self.contacts.keys()) - self.records.keys():
            self._drop(key)
        return changed

    def _take(self, record: WorkerRecord, now: float) -> None:
        key = record.id.key
        self._catalogs[key] = catalog_for(self._config, record.hello, record.node)
        if record.node != self._node:
            self.contacts.pop(key, None)
        elif key not in self.contacts:
            self.contacts[key] = Contact(self._heard.get(key, now), now, now)

    def _drop(self, key: str) -> None:
        for each in (self.records, self._catalogs, self.contacts):
            each.pop(key, None)

    def save(self, record: WorkerRecord) -> None:
        self._key_values.write(SCOPE, {record.id.key: codec(WorkerRecord).dump_python(record, mode="json")})

    def greet(self, worker: WorkerId, hello: Hello, now: float) -> None:
        earlier = self.records.get(worker.key)
        record = replace(earlier, hello=hello, node=self._node) if earlier else WorkerRecord(worker, hello, self._node)
        self.records[worker.key] = record
        self._take(record, now)
        if earlier is None:  # it can have left no run unwatched
            self.contacts[worker.key].due_at = now + BUSY_WAIT_S + SLACK_S
        self.save(record)

    def hear(self, record: WorkerRecord, wait_s: float, now: float) -> bool:
        """At each poll. Returns whether the worker is back from being away."""
        key = record.id.key
        if back := self.is_away(key, now):
            since = self._away_since(key, now)
            record.away_since, record.gone, record.told = None, False, False
            self.note_blind(key, since, now)
            self.contacts[key].orders.clear()  # they rest on what was known before
        self._expect(key, now, now + wait_s + SLACK_S)
        return back

    def _expect(self, key: str, now: float, due_at: float) -> None:
        contact = self.contacts[key]
        contact.heard_at, contact.seen_until, contact.due_at = now, now, due_at

    def note_gone(self, record: WorkerRecord, now: float) -> None:
        record.away_since, record.gone = self._away_since(record.id.key, now), True
        self.save(record)

    def renew_lease(self, record: WorkerRecord, now: float) -> None:
        """A gone worker has reported, so its poll should follow. Until then it is away."""
        record.gone = False
        self.save(record)
        if record.id.key in self.contacts:
            self._expect(record.id.key, now, now)

    def note_blind(self, key: str, start: float, end: float) -> None:
        record = self.records[key]
        record.away = Downtime(record.away).joined([(start, end)]).periods[-50:]
        self.save(record)

    def expect_soon(self, key: str, now: float) -> bool:
        """Returns whether that ends a long poll."""
        contact, soon = self.contacts.get(key), now + BUSY_WAIT_S + SLACK_S
        if contact is None or contact.due_at <= soon:
            return False
        self._expect(key, now, soon)
        return True

    def post(self, key: str, order: ActionOrder | ProbeOrder, now: float) -> None:
        if contact := self.contacts.get(key):
            contact.orders.append((now, order))

    def forget_orders(self) -> None:
        """After a failed commit. A poll shows those that were committed to be lost."""
        for contact in self.contacts.values():
            contact.orders.clear()

    def rewind(self, seconds: float, now: float) -> None:
        """The daemon's clock has stepped back. Each worker is away until it polls again."""
        for key, record in self.records.items():
            record.away = [(start - seconds, end - seconds) for start, end in record.away]
            record.away_since = record.away_since and record.away_since - seconds
            self.save(record)
            if contact := self.contacts.get(key):
                self.contacts[key] = Contact(min(contact.heard_at - seconds, now), now, now)

    def runs_of(self, key: str) -> list[RunRecord]:
        return [self._open.runs[name] for name in self._open.of_worker.get(key, ())]

    def is_gone(self, run: RunRecord) -> bool:
        worker = run.identity.worker
        return worker is not None and (worker.key not in self.records or self.records[worker.key].gone)

    def is_away(self, key: str, now: float) -> bool:
        """Or gone."""
        record, contact = self.records.get(key), self.contacts.get(key)
        return record is None or record.away_since is not None or bool(contact and now >= contact.due_at)

    def is_cut_off(self, run: RunRecord, now: float) -> bool:
        return run.identity.worker is not None and self.is_away(run.identity.worker.key, now)

    def known_until(self, run: RunRecord, now: float) -> float:
        """No window runs out between two polls, as the worker may have been cut off since the first."""
        contact = self.contacts.get(run.identity.worker.key) if run.identity.worker else None
        if contact is None or self.is_cut_off(run, now) or run.basis:
            return now
        return min(max(contact.seen_until, run.timers.clock), now)

    def may_hide(self, task: str | None, now: float) -> bool:
        """Whether a run of that task may have begun where the daemon cannot hear of it."""
        lasting = (key for key, it in self.records.items() if task in it.hello.offers.tasks and not it.hello.single_run)
        return any(self.is_away(key, now) for key in lasting)

    def downtime_of(self, key: str, shared: Downtime, now: float) -> Downtime:
        periods = self.records[key].away if key in self.records else []
        if self.is_away(key, now):
            periods = [*periods, (self._away_since(key, now), now)]
        return shared.joined(periods) if periods else shared

    def _away_since(self, key: str, now: float) -> float:
        record, contact = self.records.get(key), self.contacts.get(key)
        return min((record and record.away_since) or (contact.seen_until if contact else now), now)

    def _heard_at(self, key: str, now: float) -> float:
        return self.contacts[key].heard_at if key in self.contacts else self._heard.get(key, now)

    def adapter_of(self, run: RunRecord, hasher: Redactor) -> Adapter | None:
        """As the run's worker has set it up. It is only asked how the run can be reached."""
        assert run.identity.worker
        record, runtime = self.records.get(run.identity.worker.key), run.identity.runtime
        command = record.hello.offers.sources.get(runtime) if record else None
        if (key := (runtime, repr(command))) not in self._adapters:
            kind = adapter_classes().get(runtime)
            given = {"command": command} if command else {}
            settings = kind.Settings.model_construct(**given) if kind and command is not None else None  # type: ignore[arg-type]
            self._adapters[key] = kind(runtime, settings, hasher) if kind else None
        return self._adapters[key]

    def orphans(self, gone_nodes: set[str | None]) -> list[WorkerRecord]:
        return [record for record in self.records.values() if record.node in gone_nodes]

    def overdue(self, downtime: Downtime, now: float) -> Iterator[WorkerRecord]:
        """Those that have just gone. Time in which the daemon was down counts against none."""
        for key, contact in list(self.contacts.items()):
            record = self.records[key]
            if now < contact.due_at:
                continue
            if record.away_since is None:
                record.away_since = self._away_since(key, now)
                self.save(record)
            if not record.gone and downtime.uptime(contact.due_at, now) >= self._config.settings.lease:
                yield record
            elif record.gone and key not in self._open.of_worker:
                self._forget_if_old(record, now - contact.heard_at)

    def _forget_if_old(self, record: WorkerRecord, silence_s: float) -> None:
        kept_s = _FORGET_SINGLE_RUN_S if record.hello.single_run else _FORGET_S
        if silence_s > (_HEARD_EVERY_S if record.left else kept_s):
            self._drop(key := record.id.key)
            for scope, name in ((SCOPE, key), (HEARD, key), (f"worker.{key}", "number")):
                self._key_values.write(scope, {name: None})

    def store_heard(self, now: float) -> None:
        """Now and then, for the other nodes and for the next start."""
        if self.contacts and abs(now - self._stored_heard_at) >= _HEARD_EVERY_S:
            news = {key: it.heard_at for key, it in self.contacts.items() if it.heard_at != self._heard.get(key)}
            self._key_values.write(HEARD, news)
            self._stored_heard_at, self._heard = now, self._heard | news

    def describe(self, now: float) -> list[dict[str, Any]]:
        """Without the `watchd run`s that have seen their run to its end."""
        shown = []
        for key, record in sorted(self.records.items()):
            if not (record.gone and record.hello.single_run and all(run.basis for run in self.runs_of(key))):
                view = {
                    "name": record.id.name,
                    "host": record.id.host,
                    "version": record.hello.release,
                    "state": "gone" if record.gone else "away" if self.is_away(key, now) else "up",
                    "last_heard": timestamp(self._heard_at(key, now)),
                    "runs": len(self._open.of_worker.get(key, ())),
                    "single_run": record.hello.single_run,
                }
                shown.append(view)
        return shown
