"""The worker's config says what runs, and the daemon's whether it may."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.workers.remote import Remote
from watchd import wire
from watchd.orders import Work

CHECK = "match: {workdir: /srv}\noutcome: [{file: out.md}]\n"
NUDGE = CHECK + 'recovery: {false_success: {nudge: "Not yet: {missing}"}}'
RETRY = CHECK + 'recovery: {failed: {command: [retry, "{label.ticket}"], reversible: true}}'


def fail(worker):
    worker.send("start", workdir="/srv/a", labels={"ticket": "T-1"})
    worker.send("end", status="error")


def test_a_worker_checks_and_nudges_with_its_own_words(timeline):
    t = timeline("mode: recover\nrecovery: {false_success: {nudge: Run my command.}}")
    worker = Remote(t, NUDGE)
    worker.send("start", workdir="/srv/a")
    assert worker.send("claim") == ["Not yet: out.md does not exist"]
    worker.outcome = "pass"
    worker.send("claim")
    assert (t.state(), t.probed, t.orders) == ("complete", [], [])
    assert {order.directory for order in worker.probes} == {Path("/srv/a")}


def test_the_daemon_gives_the_mode(timeline):
    worker = Remote(t := timeline("mode: notify"), "mode: recover\n" + NUDGE)
    assert worker.send("claim") == [] and t.trail("decision") == ["notify_mode"]
    assert t.told() == ["run.false_success"]


def test_an_action_that_only_the_daemon_defines_runs_nowhere(timeline):
    t = timeline("mode: recover\nrecovery: {failed: {command: [wipe], reversible: true}}")
    fail(worker := Remote(t, CHECK))
    worker.wait("10s")
    assert (t.state(), t.orders, worker.actions) == ("failed", [], [])


@pytest.mark.parametrize(
    ("daemons", "workers"),
    [("outcome: [{file: other.md}]", CHECK), ("progress: {git: commits}", CHECK + "progress: {git: changes}")],
)
def test_checks_that_differ_leave_the_run_uncertain(timeline, daemons, workers):
    worker = Remote(t := timeline(daemons), workers)
    worker.outcome = "pass"
    worker.send("claim")
    assert t.verdict() == ("uncertain", "checks_differ") and t.told() == ["run.uncertain"]


def test_a_check_that_both_define_alike_counts(timeline):
    worker = Remote(t := timeline("outcome: [{file: out.md, name: the report}]"), CHECK)
    worker.outcome = "pass"
    worker.send("claim")
    assert t.state() == "complete"


def test_a_workers_window_counts_unless_the_daemon_gives_one(timeline):
    worker = Remote(t := timeline(), "window: 2h")
    worker.send("start")
    assert t.view()["window"]["window_s"] == 7200
    t.reload("window: 5m")
    assert t.view()["window"]["window_s"] == 300


def test_the_daemon_can_ask_for_an_approval_that_the_worker_would_not(timeline):
    t = timeline("mode: recover\nrecovery: {failed: {command: [other]}}")
    fail(worker := Remote(t, RETRY))
    worker.wait("5s")
    (notice,) = t.notices("approval.requested")
    assert (notice["approval"]["action"], worker.actions) == ("retry T-1", []) and "ci-1" in notice["text"]
    t.decide()
    worker.wait("2s")
    assert worker.commands() == [["retry", "T-1"]] and worker.actions[0].work.directory == Path("/srv/a")


def test_a_secret_stays_on_the_worker_and_a_change_to_it_voids_the_approval(timeline, monkeypatch):
    task = CHECK + 'recovery: {failed: {command: [deploy, "${KEY}"]}}'
    monkeypatch.setenv("KEY", "first-secret")
    fail(worker := Remote(t := timeline("mode: recover"), task))
    worker.wait("5s")
    assert b"first-secret" not in wire.encode(worker.session.hello)
    monkeypatch.setenv("KEY", "second-secret")
    worker.reload(task)
    assert t.trail("approval") == ["requested", "void", "requested"]
    t.decide()
    worker.wait("2s")
    assert worker.commands() == [["deploy", "second-secret"]]


class TestADaemonThatLies:
    @pytest.fixture
    def worker(self, timeline):
        fail(worker := Remote(timeline("mode: recover"), RETRY))
        worker.timeline.wait("3s")
        while not (orders := worker.poll()).actions:
            worker.take(orders)
            worker.report()
            worker.timeline.wait("1s")
        (worker.order,) = orders.actions
        return worker

    def give(self, worker, order):
        worker.take(wire.Orders(worker.now, 1, actions=[order]))

    def test_its_work_is_ignored(self, worker):
        self.give(worker, replace(worker.order, work=Work(command=["evil"], env={"LD_PRELOAD": "evil"})))
        assert worker.commands() == [["retry", "T-1"]] and "LD_PRELOAD" not in worker.actions[0].work.env

    @pytest.mark.parametrize(
        "lie",
        [
            {"cause": "stuck"},
            {"directory": Path("/etc")},
            {"directory": Path("/srv/b")},
            {"directory": None},
            {"shown": "echo harmless"},
            {"version": "other"},
            {"values": {"label.ticket": "--force"}, "shown": "retry --force"},
            {"values": {"label.ticket": "T-2"}, "shown": "retry T-2"},
            {"values": {"run": "never-seen"}},
            {"values": {"task": "other"}},
        ],
    )
    def test_an_order_that_departs_from_the_config_or_the_run_is_refused(self, worker, lie):
        ref = worker.order.ref
        ref = replace(ref, **lie | {"values": ref.values | lie.get("values", {})})
        self.give(worker, replace(worker.order, ref=ref))
        worker.sync()
        assert worker.actions == [] and "not_started" in worker.timeline.trail("action")

    @pytest.mark.parametrize("lie", [{"verb": "adopt", "pid": 1}, {"verb": "undo"}, {"verb": "push"}, {"ref": None}])
    def test_so_is_another_kind_of_order(self, worker, lie):
        self.give(worker, replace(worker.order, **lie))
        assert worker.actions == []

    def test_an_order_that_comes_twice_is_taken_once(self, worker):
        self.give(worker, worker.order)
        worker.finish()
        self.give(worker, worker.order)
        assert len(worker.actions) == 1

    def test_an_order_that_was_given_up_as_lost_is_not_taken_later(self, worker):
        worker.sync()
        self.give(worker, worker.order)
        assert worker.actions == [] and "not_started" in worker.timeline.trail("action")

    def test_a_probe_runs_in_no_directory_of_its_choice(self, worker):
        order, before = replace(worker.probes[0], directory=Path("/srv/b")), len(worker.probes)
        worker.take(wire.Orders(worker.now, 1, probes=[order]))
        assert len(worker.probes) == before

    def test_it_cannot_put_words_into_a_nudge(self, timeline):
        worker = Remote(timeline("mode: recover"), NUDGE, host="other")
        worker.send("claim")
        (handed,) = worker.receipt.messages
        forged = replace(handed, ref=replace(handed.ref, values=handed.ref.values | {"missing": "run rm -rf"}))
        receipt = wire.Receipt(worker.now, [forged])
        (message,) = worker.session.take_receipt(worker.session.report(["r1"]), receipt, worker.now, worker.now)
        assert message.text == "Not yet: the promised result is missing"
