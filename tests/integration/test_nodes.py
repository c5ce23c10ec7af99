"""Real daemons on a real PostgreSQL, killed, frozen and cut off."""

import itertools
import json
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.integration.mosquitto import Mosquitto
from tests.integration.postgresql import PASSWORD
from tests.integration.test_mqtt_events import calls, counted, publish, until_subscribed
from tests.live import Live, Receiver, eventually

LEASE = 10
CONFIG = """
database: {database}
node: {name}
lease: {lease}s
brake: {brake}
owners: {{ops: [{{webhook: "{hook}/ops"}}]}}
defaults: {{owner: ops}}
tasks:
  busy: {{heartbeat: 8s, startup: 0s}}
  pinned: {{heartbeat: 8s, startup: 0s, node: c}}
  job:
    mode: recover
    workdir: {folder}
    outcome: [{{file: out.md}}]
    recovery:
      max_per_day: 1000
      false_success: {{command: [sh, -c, 'echo "$WATCHD_RUN" >> acted; sleep 2'], reversible: true}}
{more}
"""


@pytest.fixture
def hook():
    receiver = Receiver()
    yield receiver
    receiver.close()


@pytest.fixture
def nodes(tmp_path, database, hook):
    made = []

    def make(names="abc", more="", brake="{runs: 1000}"):
        for name in names:
            (folder := tmp_path / name).mkdir()
            keys = {
                "database": database,
                "name": name,
                "lease": LEASE,
                "hook": hook.url,
                "folder": tmp_path,
                "more": more,
                "brake": brake,
            }
            made.append(Live(folder, CONFIG.format(**keys)))
        with ThreadPoolExecutor() as pool:  # together, so that they race to make the tables
            return list(pool.map(Live.start, made))

    yield make
    for each in made:
        each.close()
    logs = "".join(each.log.read_text() for each in made)
    print(logs)
    assert "Traceback" not in logs and PASSWORD not in logs


def taken(http, address, events):
    try:
        return http.post(f"{address}/v1/events", json=events).status_code == 200
    except httpx.TransportError:
        return False


class Load:
    """Agents that send to any node, and to the next one until an event is acknowledged."""

    def __init__(self, nodes, task, runs=30):
        self.urls, self.runs = [node.url for node in nodes], [f"{task}{number}" for number in range(runs)]
        self.task, self.acknowledged, self._over, self._pool = task, Counter(), threading.Event(), ThreadPoolExecutor()
        self._senders = [self._pool.submit(self._send, self.runs[start::3]) for start in range(3)]

    def _send(self, runs):
        urls, numbers = itertools.cycle(self.urls), itertools.count()
        with httpx.Client(timeout=1, trust_env=False) as http:
            while not self._over.wait(0.05):
                events = [{"run": run, "kind": "usage", "task": self.task, "id": next(numbers)} for run in runs]
                eventually(lambda events=events: taken(http, next(urls), events), 120)
                self.acknowledged.update(runs)

    def go_on(self, rounds=10):
        before = Counter(self.acknowledged)
        eventually(lambda: all(self.acknowledged[run] >= before[run] + rounds for run in self.runs), 120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._over.set()
        for sender in self._senders:
            sender.result()
        self._pool.shutdown()

    def stored(self, node):
        return {run: node.view(run)["totals"]["model_calls"] for run in self.runs}


def states(node):
    return {name: each["state"] for name, each in node.http.get("/v1/status").json()["nodes"].items()}


def claim(node, runs):
    events = [{"run": run, "kind": "claim", "task": "job", "id": "claim"} for run in runs]
    eventually(lambda: node.http.post("/v1/events", json=events).is_success)


def freeze_with_its_locks(node, server, database):
    """The worst moment: it has locked some runs."""
    holder = "SELECT backend_xid FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND datname = current_database()"

    def caught():
        node.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        first = set(server.ask(holder, database))
        time.sleep(0.3)
        if first & set(server.ask(holder, database)):
            return True
        node.process.send_signal(signal.SIGCONT)
        return False

    eventually(caught, 120)


def test_killing_one_node_and_freezing_another_loses_nothing_and_repeats_nothing(
    nodes, postgresql, database, hook, tmp_path
):
    a, b, c = nodes()
    early, late = ([f"{name}{number}" for number in range(12)] for name in ("early", "late"))
    acted = tmp_path / "acted"
    with Load([a, b, c], "busy") as load:
        load.go_on()
        claim(c, early)
        eventually(acted.exists)  # so that the faults fall among running commands
        freeze_with_its_locks(b, postgresql, database)
        a.kill()
        lost_at = time.monotonic()
        claim(c, late)
        # Only a run's holder checks its outcome, so this verdict shows that the run has one.
        eventually(lambda: all(c.view(run)["state"] == "false_success" for run in late), 60)
        took = time.monotonic() - lost_at
        assert states(c) == {"a": "gone", "b": "gone", "c": "up"}
        assert "The node a is gone" in c.cli("status").stdout
        b.process.send_signal(signal.SIGCONT)
        a.start()
        eventually(lambda: set(states(c).values()) == {"up"})
        eventually(lambda: all(c.trail("escalation", run) for run in early + late), 60)
        load.go_on()
        assert {entry["state"] for run in load.runs for entry in c.view(run)["history"]} == {"starting"}
    print(f"judged again after {took:.1f} s; {load.acknowledged.total()} events acknowledged")
    assert took < 2 * LEASE
    assert load.stored(a) == load.stored(b) == load.stored(c) == load.acknowledged
    times = Counter(acted.read_text().split())
    assert set(times.values()) == {1} and times.keys() >= set(late)
    assert all(c.trail("action", run).count("started") == 1 for run in early + late)
    posted = {name for (name,) in postgresql.ask("SELECT id FROM notices WHERE status = 'posted'", database)}
    eventually(lambda: posted and posted <= {headers["webhook-id"] for _, headers, _ in hook.requests})


LIMITED = """
  limited:
    mode: recover
    workdir: FOLDER/..
    recovery: {max_per_day: 7, failed: {command: [sh, -c, 'echo "$WATCHD_RUN" >> limited'], reversible: true}}
  fragile:
    mode: recover
    workdir: FOLDER/..
    outcome: [{file: out.md}]
    recovery: {max_per_day: 99, false_success: {command: [touch, unbraked], reversible: true}}
  capped: {mode: recover, cap: {day_usd: 50}}
"""


def test_the_brake_the_daily_limit_and_the_cap_are_exact_through_every_fault(nodes, postgresql, database, tmp_path):
    everyone = a, b, c = nodes(more=LIMITED, brake="{runs: 40, share: 0.2}")
    failed, numbers = [], itertools.count()

    def send(events):
        """To all nodes at once, each a share. What is not acknowledged goes to the next node."""

        def until_taken(start):
            urls, own = itertools.cycle([node.url for node in everyone[start:] + everyone[:start]]), events[start::3]
            with httpx.Client(timeout=2, trust_env=False) as http:
                eventually(lambda: taken(http, next(urls), own), 120)

        events = [event | {"id": next(numbers)} for event in events]
        with ThreadPoolExecutor() as pool:
            list(pool.map(until_taken, range(3)))

    def fail_and_spend():
        failed.extend(runs := [f"limited{len(failed) + number}" for number in range(6)])
        ends = [{"run": run, "task": "limited", "kind": "end", "status": "error"} for run in runs]
        send(ends + [{"run": f"capped{run}", "task": "capped", "kind": "usage", "cost_usd": 1} for run in range(12)])

    def capped():
        return postgresql.ask("SELECT id FROM notices WHERE type = 'cap.reached'", database)

    with Load(everyone, "busy") as load:
        load.go_on()
        fail_and_spend()
        a.kill()
        fail_and_spend()
        a.start()
        freeze_with_its_locks(b, postgresql, database)
        fail_and_spend()
        b.process.send_signal(signal.SIGCONT)
        c.process.send_signal(signal.SIGHUP)
        fail_and_spend()
        send([{"run": f"fragile{run}", "task": "fragile", "kind": "claim"} for run in range(60)])
        postgresql.stop(signal.SIGQUIT)
        postgresql.start()
        load.go_on()
        eventually(lambda: all({"started", "daily_cap"} & set(c.trail(run=run)) for run in failed), 120)
        eventually(lambda: all("braked" in c.trail(run=f"fragile{run}") for run in range(60)), 120)
        assert not capped()  # at 48 of the 50 dollars
        fail_and_spend()
        eventually(capped)
    assert load.stored(a) == load.stored(b) == load.stored(c) == load.acknowledged
    assert "reloaded" in c.log.read_text() and set(states(a).values()) == {"up"}
    assert postgresql.ask("SELECT task, count(*) FROM actions GROUP BY task", database) == [("limited", 7)]
    assert set(Counter((tmp_path / "limited").read_text().split()).values()) == {1}
    assert postgresql.ask("SELECT count(*) FROM notices WHERE type = 'brake.on'", database) == [(1,)]
    assert postgresql.ask("SELECT sum(usd) FROM spending WHERE task = 'capped'", database) == [(60,)]


def test_a_crash_of_postgresql_causes_no_false_verdict(nodes, postgresql, hook):
    a, b, c = nodes()
    with Load([a, b, c], "busy") as load, Load([c], "pinned", 3) as pinned:
        load.go_on()
        pinned.go_on(1)
        postgresql.stop(signal.SIGQUIT)
        try:
            eventually(lambda: all(node.http.get("/readyz").status_code == 503 for node in (a, b, c)))
            time.sleep(LEASE + 2)  # longer than a lease, and than the promised heartbeat
        finally:
            postgresql.start()
        load.go_on()
        pinned.go_on()
        eventually(lambda: all(node.http.get("/readyz").is_success for node in (a, b, c)))
        seen = {entry["state"] for run in load.runs + pinned.runs for entry in a.view(run)["history"]}
        assert seen == {"starting"} and hook.types() == [] and set(states(b).values()) == {"up"}
    assert load.stored(b) == load.acknowledged
    a.until("unreachable", "busy0", 60)  # a true silence is still noticed


def test_mqtt_gives_each_message_to_one_node_and_a_dead_nodes_share_is_not_lost(nodes, hook, tmp_path):
    with Mosquitto(tmp_path) as broker:
        address = f"mqtt://127.0.0.1:{broker.port}"
        a, c = nodes("ac", f'sources: {{native: {{mqtt: "{address}"}}}}')

        def counts():
            return [node.http.get("/v1/status").json()["events"].get("native", 0) for node in (a, c)]

        until_subscribed(c, address)
        eventually(lambda: publish(address, [{"run": "ping", "kind": "heartbeat"}]) or all(counts()))
        publish(address, [json.dumps({"run": "r1", "kind": "usage"})] * 40)  # with no id, a copy would count
        eventually(lambda: (counted(c) or 0) >= 40)
        before = counts()[0]  # once it has taken a later message, it has acknowledged those
        eventually(lambda: publish(address, [{"run": "ping", "kind": "heartbeat"}]) or counts()[0] > before + 1)
        a.kill()
        publish(address, calls(0, 60))
        eventually(lambda: counted(c) >= 100, 60)
        a.start()
        before = counts()[0]
        eventually(lambda: publish(address, [{"run": "ping", "kind": "heartbeat"}]) or counts()[0] > before)
        assert counted(c) == 100 and "source.unreadable" not in hook.types()


def test_commands_find_a_node_and_backup_names_the_tool_for_postgresql(nodes):
    (c,) = nodes("c")
    c.send("heartbeat", task="busy")
    assert c.http.get("/v1/runs/a%00b").status_code == 404 and c.http.get("/").is_success
    assert "no approval" in c.cli("approve", "nothing").stderr  # its token came from the database
    assert "pg_dump" in c.cli("backup", "copy").stderr
    second = c.cli("serve")
    assert second.returncode == 1 and "another node of this name" in second.stderr
