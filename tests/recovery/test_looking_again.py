"""Before any action the probes look again, and the process is the run's."""

import os
import subprocess
import time

import pytest

from tests.tasks import OUT, RECOVER, RETRY, recovery
from watchd.events import Event
from watchd.orders import MessageRequest
from watchd.privacy.redactor import Redactor
from watchd.worker.admission import admit

WORKER = "mode: recover\nwindow: 5m\nstartup: 0s\nheartbeat: 10s\nprogress: {file: count}\n" + recovery(
    unreachable=RETRY
)


@pytest.mark.parametrize("every", ["1s", "40s"])
def test_a_run_whose_progress_rises_is_not_restarted_for_a_missed_heartbeat(timeline, every):
    t = timeline(WORKER)
    t.send("start")

    def work():
        t.progress += 1
        if t.now < began + 150:
            t.send("heartbeat")

    began = t.now
    t.wait("150s", "5s", work)
    t.wait("4m", every, work)
    assert (t.verbs(), t.verdict()) == ([], ("uncertain", "progress_while_down"))


def test_it_is_restarted_once_its_progress_has_stood_still_between_two_readings(timeline):
    t = timeline(WORKER)
    t.send("start")
    t.wait("5s")
    t.progress = 1
    t.wait("1m")
    assert (t.verbs(), t.trail("decision")[-1]) == ([], "may_be_working")
    t.wait("10s")
    assert t.verbs() == ["start"]


def test_a_run_whose_process_is_gone_is_restarted_without_that_wait(timeline):
    t = timeline(WORKER)
    t.send("start", pid=42)
    t.wait("1s")
    t.progress = 1
    t.process("gone")
    t.wait("3s")
    assert t.verbs() == ["start"]


def test_a_reachability_probe_that_fails_once_brings_no_action(timeline):
    t = timeline("mode: recover\nstartup: 0s\nreachable: {command: [ping]}\n" + recovery(unreachable=RETRY))
    t.reachable = False
    t.send("start")
    t.reachable = True
    t.wait("10s")
    assert (t.verbs(), t.trail("closed")) == ([], ["resolved"])


def test_a_result_that_appears_just_after_the_check_brings_no_retry(timeline):
    t = timeline(RECOVER + OUT + recovery(false_success=RETRY))
    t.send("end")
    t.outcome = "pass"
    t.wait("5s")
    assert (t.verbs(), t.state()) == ([], "complete")


@pytest.mark.parametrize(("command", "target"), [('[kill, "{pid}"]', (42, 1.0)), ("[restart]", None)])
def test_an_order_that_names_the_process_says_when_it_was_born(timeline, command, target):
    t = timeline(RECOVER + "progress: {file: n}\n" + recovery(stuck=f"{{command: {command}, reversible: true}}"))
    t.send("start", pid=42)
    t.wait("130s")
    assert [order.target for order in t.orders] == [target]


def test_a_command_is_not_started_if_the_process_that_it_names_is_a_stranger_by_now(timeline, tmp_path):
    t = timeline(
        RECOVER + "progress: {file: n}\nworkdir: .\n" + recovery(stuck='{command: [touch, "{pid}"], reversible: true}')
    )
    t.send("start", pid=os.getpid())  # a timeline says that it was born in 1970
    t.wait("130s")
    t.perform(t.orders[0])
    assert (t.trail("action"), (tmp_path / str(os.getpid())).exists()) == (["started", "not_started"], False)


@pytest.mark.parametrize(("field", "age", "kept"), [("at", 3600, False), ("written_by", 3600, False), ("at", 0, True)])
def test_a_process_that_was_born_after_the_event_is_a_stranger(field, age, kept):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        event = Event(run="r1", kind="start", pid=process.pid, **{field: time.time() // 1 - age})
        admit([event], Redactor(b"key"), local=True)
    assert (event.pid == process.pid) == kept


def test_a_stopping_agent_is_held_while_its_outcome_is_checked_again_after_a_restart(timeline):
    t = timeline(RECOVER + OUT + recovery(false_success="{nudge: Go on.}"))
    t.ingest([Event(run="r1", kind="claim", task="job")])
    t.restart(down="1s")
    assert t.report(MessageRequest(["r1"])) == ([], True)
    t.wait("3s")
    assert t.collect() == ["Go on."]
