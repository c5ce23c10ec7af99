"""The promises of recovery across nodes: real engines on a real PostgreSQL, and a clock that the test moves."""

import textwrap
from functools import partial

import pytest

from tests.timeline import OWNERS, START, Timeline
from watchd.adapter import Batch
from watchd.cluster.postgres import Postgres
from watchd.config.load import load_config
from watchd.engine import controls, form_jobs, ingest, queries, signed_out
from watchd.engine.engine import Engine
from watchd.errors import RefusedError, StoreError
from watchd.events import Event
from watchd.orders import ActionEnded, ActionStarted
from watchd.store.database import Store

LEASE = 15
RETRY = """
mode: recover
workdir: .
outcome: [{file: out.md}]
recovery: {false_success: {command: [./retry], reversible: true, undo: [./undo]}, max_per_day: 3}
"""
NUDGE = """
mode: recover
workdir: .
outcome: [{file: out.md}]
recovery: {false_success: {nudge: Not done}, max_per_day: 99}
"""
NO_BRAKE = "brake: {runs: 1000}"
RUNS = [f"r{number}" for number in range(12)]


class Node(Timeline):
    def __init__(self, nodes, name):
        self.nodes, self.name = nodes, name
        super().__init__(nodes.folder, start=nodes.now)

    now = property(lambda self: self.nodes.now, lambda self, now: setattr(self.nodes, "now", now))

    def restart(self, *_):
        self.posted = self.nodes.posted
        if self.store:
            self.store.close()
        self.config = load_config(self.folder / "watchd.yaml", {"NODE": self.name})
        self.store, self._probes = Store(self.config.settings.database, self.name), []
        read_with_time = self.store.key_values.read_with_time
        self.store.key_values.read_with_time = lambda *scopes: (self.now, read_with_time(*scopes)[1])
        self.hasher = self.config.hasher(self.store.key)
        self.adapters = self.config.adapters(self.hasher)
        self.engine = Engine(self.config, self.store, self.adapters, Postgres(self.name, LEASE))
        self.do(Engine.tick)


class Nodes(list):
    def __init__(self, folder, database, task, more):
        self.folder, self.now, self.posted = folder, START, []
        keys = textwrap.indent(f"owner: ops\n{task}", "    ")
        top = f"{OWNERS}database: {database}\nnode: ${{NODE}}\n{more}"
        (folder / "watchd.yaml").write_text(f"{top}\ntasks:\n  job:\n{keys}\n")
        super().__init__(Node(self, name) for name in "abc")
        self.wait(1)

    def wait(self, seconds, without=(), do=None):
        for _ in range(seconds):
            self.now += 1
            for node in self:
                if node not in without:
                    node.tick()
            if do:
                do()

    def started(self):
        return sorted((order.run, node.name) for node in self for order in node.orders if order.verb == "start")


@pytest.fixture
def nodes(tmp_path, database):
    made = []

    def make(task="", more=""):
        made.append(Nodes(tmp_path, database, task, more))
        return made[-1]

    yield make
    for node in made[0]:
        node.store.close()


def claim_all(node):
    for run in RUNS:
        node.send("claim", run)


def test_runs_are_shared_out_and_each_is_probed_and_told_of_once(nodes):
    a, *_ = cluster = nodes("workdir: .\noutcome: [{file: out.md}]")
    claim_all(a)
    cluster.wait(3)
    assert all(node.probed for node in cluster) and sum(len(node.probed) for node in cluster) == len(RUNS)
    assert sorted(notice["run"] for notice in a.notices("run.false_success")) == sorted(RUNS)
    assert [node.read(queries.status)["states"] for node in cluster] == [{"false_success": len(RUNS)}] * 3


def test_a_days_cap_adds_up_over_nodes_and_only_the_runs_own_node_signals(nodes):
    a, b, c = cluster = nodes("mode: recover\ncap: {day_usd: 3}")
    c.send("start", "live", pid=42)
    for node in (a, b, a):
        cluster.wait(2)
        assert c.orders == []
        node.send("usage", node.name, cost_usd=1)
        node.send("end", node.name)
    b.send("heartbeat", "live")
    cluster.wait(3)
    assert [node.verbs() for node in cluster] == [[], [], ["terminate"]]


def test_an_event_sent_to_two_nodes_counts_once(nodes):
    for node in (cluster := nodes()):
        node.send("usage", id="same")
        node.send("usage", id=node.name)
    assert [node.view()["totals"]["model_calls"] for node in cluster] == [4] * 3


def test_a_nudge_goes_back_once_from_whichever_node_is_asked(nodes):
    a, b, c = cluster = nodes(NUDGE, NO_BRAKE)
    claim_all(a)
    cluster.wait(2)
    for run in RUNS:
        for node in (c, b, a):
            node.collect(run)
    assert len(a.nudges + b.nudges + c.nudges) == len(RUNS) and not b.nudges


def test_the_daily_cap_counts_the_actions_of_all_nodes(nodes):
    a, *_ = cluster = nodes(RETRY, NO_BRAKE)
    claim_all(a)
    cluster.wait(10)
    assert len(cluster.started()) == 3
    assert sum("daily_cap" in a.trail("decision", run) for run in RUNS) == len(RUNS) - 3


def test_the_brake_counts_the_runs_of_all_nodes(nodes):
    a, *_ = cluster = nodes(RETRY, "brake: {runs: 10}")
    claim_all(a)
    cluster.wait(10)
    assert cluster.started() == [] and all(a.trail("decision", run)[-1] == "braked" for run in RUNS)


def test_a_pause_and_a_silence_hold_on_every_node(nodes):
    a, b, c = cluster = nodes(RETRY.replace("day: 3", "day: 99"), NO_BRAKE)
    a.do(controls.pause, on=True, reason=None, by="oncall")
    claim_all(b)
    cluster.wait(10)
    silence = b.do(controls.add_silence, task="job", run=None, until=cluster.now + 999, reason="work", by="oncall")
    c.do(controls.pause, on=False, reason=None, by="oncall")
    cluster.wait(10)
    assert cluster.started() == []
    a.do(controls.remove_silence, silence["id"], "oncall")
    cluster.wait(2)
    assert [run for run, _ in cluster.started()] == sorted(RUNS)


def test_a_form_works_once_and_a_session_ends_on_every_node(nodes):
    a, b, c = nodes(RETRY)
    a.send("start")

    def on_each(job, *arguments, **fields):
        return [node.do(job, *arguments, by=node.name, seen=0, **fields) for node in (a, b)]

    assert on_each(form_jobs.pause, on=True, reason=None) == [None, "already_paused"]
    assert on_each(form_jobs.silence, task="job", run=None, seconds=60, reason="\0") == [None, "already_silenced"]
    assert on_each(form_jobs.close, "r1", turn=0, stop=None) == [None, "already_closed"]
    c.do(controls.reopen_run, "r1", "c")
    assert on_each(form_jobs.close, "r1", turn=0, stop=None) == ["closing_changed"] * 2
    assert [run["run"] for run in b.read(queries.list_runs, limit=9)["runs"]] == list(b.open_runs) == ["r1"]
    a.do(signed_out.add, "session", a.now + 60)
    assert (b.read(signed_out.has, "session"), b.read(signed_out.has, "another")) == (True, False)


def test_an_approval_works_once_on_any_node_and_the_action_runs_on_the_tasks_own(nodes):
    a, b, c = cluster = nodes(RETRY.replace("reversible: true, ", "") + "node: c")
    a.send("claim")
    cluster.wait(5)
    b.decide()
    with pytest.raises(RefusedError, match="no longer pending"):
        a.decide()
    cluster.wait(5)
    assert cluster.started() == [("r1", "c")] and not a.probed + b.probed and c.probed


def test_a_burst_from_all_nodes_becomes_one_digest_that_one_node_delivers(nodes):
    a, *_ = cluster = nodes()
    for number in range(30):
        cluster[number % 3].send("wait", f"r{number}", reason="a review")
    cluster.wait(10)
    assert len(a.notices("run.waiting")) == 20 and [each["count"] for each in a.notices("digest")] == [10]
    assert sum(node.engine.cluster.sees_to("ops") for node in cluster) == 1


def test_a_firing_seen_by_one_node_is_missed_by_none_and_a_missed_one_is_reported_once(nodes):
    a, b, _ = cluster = nodes('schedule: {cron: "* * * * *", grace: 10s}')
    cluster.wait(60)
    b.send("end", status="ok")
    cluster.wait(50)
    assert a.told() == []
    cluster.wait(30)
    assert a.told() == ["run.unreachable"]


def test_cursors_and_unreadable_files_belong_to_one_node(nodes):
    a, b, _ = cluster = nodes()
    for node in (a, b):
        event = Event(run=node.name, kind="heartbeat")
        errors = {"": "no permission"} if node is a else {}
        node.look(node.adapters["native"], Batch([event], {"log": node.name}, errors))
    cursors = [node.do(lambda engine: engine.store.key_values.read("cursors.native")) for node in cluster]
    assert cursors == [{"log": "a"}, {"log": "b"}, {}]
    assert {(node.state("a"), node.state("b")) for node in cluster} == {("uncertain", "starting")}


def test_a_pid_counts_only_on_the_node_that_the_run_is_local_to(nodes):
    a, b, _ = cluster = nodes()
    a.send("start", pid=42)
    cluster.wait(1)
    b.send("start", pid=43)
    cluster.wait(1)
    assert [node.read(ingest.look_order).processes for node in cluster] == [[("r1", 42, 1.0)], [], []]


@pytest.mark.parametrize(("task", "start"), [("node: a", {}), ("", {"pid": 42})])
def test_a_run_of_a_gone_node_is_uncertain_and_the_absence_does_not_count_against_it(nodes, task, start):
    a, b, c = cluster = nodes(f"{RETRY}heartbeat: 10s\nwindow: 30s\nstartup: 0s\n{task}")
    a.send("start", **start)
    a.send("start", "r2", **start)
    b.send("claim", "r2")
    cluster.wait(LEASE + 60, without=[a])
    assert b.verdict() == c.verdict("r2") == ("uncertain", "node_gone")
    assert b.told() == ["node.gone"] and not b.probed + c.probed
    a.restart()
    cluster.wait(5)
    assert b.states() == ["starting", "uncertain", "starting"] and cluster.started() == [("r2", "a")]


def test_a_node_that_a_task_names_and_that_never_comes_is_reported(nodes):
    a, *_ = cluster = nodes("node: d")
    a.send("heartbeat")
    cluster.wait(LEASE + 1)
    assert a.verdict() == ("uncertain", "node_gone") and a.told() == ["node.gone"]


def test_a_node_that_stops_hands_over_at_once_and_a_quick_restart_alarms_nobody(nodes):
    a, b, _ = cluster = nodes("workdir: .\noutcome: [{file: out.md}]")
    a.send("start", "local", pid=42)
    a.do(lambda engine: engine.cluster.leave(engine))
    claim_all(b)
    cluster.wait(5, without=[a])
    assert len(b.notices("run.false_success")) == len(RUNS)
    a.restart()
    cluster.wait(LEASE * 2)
    assert b.states("local") == ["starting"] and not b.notices("node.gone")


def running_command(cluster):
    cluster[0].send("claim")
    cluster.wait(5)
    ((_, name),) = cluster.started()
    (runner,), others = [n for n in cluster if n.name == name], [n for n in cluster if n.name != name]
    runner.report(ActionStarted("r1", runner.orders[0].incident, 4242, 1.0))
    return runner, others


@pytest.mark.parametrize(("returns", "then"), [("thawed", "stop"), ("restarted", "adopt")])
def test_a_command_on_a_lost_node_is_neither_repeated_nor_undone(nodes, returns, then):
    runner, (other, _) = running_command(cluster := nodes(RETRY))
    cluster.wait(LEASE + 5, without=[runner])
    assert other.trail("action") == ["started", "unknown"] and other.notices("incident.escalated")
    if returns == "restarted":
        runner.restart()
    runner.report(ActionEnded("r1", runner.orders[0].incident, "start", "done", "exit 0"))
    cluster.wait(5)
    assert [verb for node in cluster for verb in node.verbs()] == ["start", then]
    assert other.trail("action") == ["started", "unknown"]
    assert runner.orders[-1].pid == (4242 if then == "adopt" else None)


def test_closing_a_run_on_one_node_stops_its_command_on_another(nodes):
    runner, (other, _) = running_command(cluster := nodes(RETRY))
    other.do(controls.close_run, "r1", "oncall")
    cluster.wait(1)
    assert runner.verbs() == ["start", "stop"]


def test_an_intent_whose_commit_went_unanswered_is_not_waited_for_or_repeated(nodes):
    a, *_ = cluster = nodes(f"{RETRY}node: a")
    a.send("claim")
    commit = a.store._db.commit

    def lose_the_reply():
        commit()
        raise ConnectionResetError

    a.outcome = None
    cluster.wait(3)
    a.outcome, a.store._db.commit = "fail", lose_the_reply
    with pytest.raises(StoreError):
        a.report(a.result_of(a._probes.pop()))  # the last look before the action
    a.store._db.commit = commit
    cluster.wait(2)
    assert a.verbs() == ["adopt"] and a.trail("action") == ["started", "restarted"]


def test_while_a_node_is_late_no_other_acts_on_a_check(nodes):
    a, _, c = cluster = nodes(f"{RETRY}node: a")
    cluster.wait(3, without=[c])
    a.send("claim")
    cluster.wait(8, without=[c])
    assert cluster.started() == [] and a.probed == ["outcome"]
    cluster.wait(5)
    assert cluster.started() == [("r1", "a")]


def test_a_probe_from_before_a_lost_lease_does_not_count(nodes):
    a, *_ = cluster = nodes(f"{RETRY}node: a")
    a.outcome = None
    a.send("claim")
    cluster.wait(LEASE + 1, without=[a])
    cluster.wait(1)
    a.report(a._probes.pop(0).answer("pass"))
    assert a.view()["window"]["outcome"] == "pending"
    cluster.wait(60)
    a.report(a._probes.pop(0).answer("pass"))
    assert a.state() == "complete"


def test_an_outage_of_the_database_costs_no_lease_and_counts_toward_no_heartbeat(nodes):
    a, b, c = cluster = nodes("heartbeat: 5s\nstartup: 0s")
    for run in RUNS:
        c.send("start", run, pid=42 if run == "r1" else None)
    cluster.now += 3600
    cluster.wait(8, without=[b, c])  # they take longer to reconnect
    cluster.wait(2)
    assert a.told() == [] and {state for run in RUNS for state in a.states(run)} == {"starting"}
    cluster.wait(6)
    assert {a.state(run) for run in RUNS} == {"unreachable"}


def test_a_sweep_on_one_node_packs_and_deletes_for_all(nodes):
    a, b, c = cluster = nodes(more="retention: 1d")
    a.send("usage", "kept")
    a.send("wait", reason="a review")
    cluster.wait(1)
    b.do(controls.close_run, "r1", "oncall")
    for seconds, events in ((7200, 1), (86400, 0)):
        cluster.now += seconds
        cluster.wait(3, do=partial(c.do, controls.sweep))
        assert len(a.do(lambda engine: list(engine.store.runs.events_of("kept")))) == events
    assert a.view("kept")["totals"]["model_calls"] == 1
    with pytest.raises(RefusedError, match="no run"):
        a.view()


def test_a_service_dies_once_is_restarted_on_its_own_node_and_may_come_back_on_another(nodes):
    restart = "recovery: {unreachable: {command: [./start], reversible: true}}"
    _, b, c = cluster = nodes(f"always_on: true\nmode: recover\nworkdir: .\nstartup: 5s\n{restart}")
    c.send("start", pid=42)
    cluster.wait(3)
    c.process("gone")
    cluster.wait(12)
    assert (b.told(), cluster.started()) == (["run.unreachable"], [("job:service", "c")])
    c.finish()
    b.send("start", "r2", pid=43)
    cluster.wait(8)
    b.process("gone", 43, "r2")
    cluster.wait(12)
    assert b.told() == ["run.unreachable", "incident.resolved", "run.unreachable"]
    assert cluster.started() == [("job:service", "b"), ("job:service", "c")]
