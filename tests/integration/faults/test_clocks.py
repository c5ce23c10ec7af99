"""Senders whose clocks are wrong, and a daemon that is suspended."""

import signal
import time

import psutil

from tests.integration.faults.daemon import JOB, WINDOW_S, Agent
from tests.live import eventually

HOUR, YEAR = 3600, 365 * 86400
SKEWS = (-20 * YEAR, -5 * HOUR, 5 * HOUR, 20 * YEAR)


def test_a_wrong_clock_changes_no_verdict(make, tmp_path):
    daemon = make("tasks: {job: {owner: ops, workdir: ., window: 2s, outcome: [{file: out.md}]}}").start()

    def everyone(kind, expected=None, **fields):
        for skew in SKEWS:
            daemon.send(kind, run=str(skew), at=time.time() + skew, **fields)
        return [daemon.view(str(skew))["state"] for skew in SKEWS] == [expected] * len(SKEWS)

    everyone("start")
    everyone("progress", value=1)
    assert everyone("progress", "working", value=2)
    assert everyone("wait", "waiting", due="1h")
    everyone("resume")
    eventually(lambda: everyone("heartbeat", "stuck"))
    assert everyone("progress", "working", value=3)
    eventually(lambda: everyone("claim", "false_success"))
    (tmp_path / "out.md").touch()
    eventually(lambda: everyone("claim", "complete"))


def test_a_clock_that_was_ahead_and_is_put_right_hides_no_later_event(make):
    daemon = make().start()
    daemon.send("tool", name="edit", at=time.time() + 5 * HOUR)
    daemon.send("claim", at=time.time())
    assert daemon.view()["state"] == "ended"
    daemon.send("claim", run="r2", at=time.time() + YEAR)
    daemon.send("turn", run="r2", at=time.time())
    assert daemon.view("r2")["state"] == "starting"


def test_milliseconds_are_refused_by_name(make):
    reply = make().start().http.post("/v1/events", json={"run": "r1", "kind": "start", "at": time.time() * 1000})
    assert (reply.status_code, reply.json()["field"], "not milliseconds" in reply.text) == (400, "at", True)


def test_a_suspension_is_held_against_no_run_probe_or_action(make, tmp_path):
    (tmp_path / "slow").write_text('touch "began-$1"; until [ -e go ]; do sleep 0.05; done')
    config = f"""{JOB}
  checked: {{owner: ops, outcome: [{{command: [sh, slow, check], timeout: 3s}}]}}
  asked: {{owner: ops, startup: 0s, every: 1s, reachable: {{http: "HOOK/alive", timeout: 3s}}}}
  retried:
    mode: recover
    recovery: {{failed: {{command: [sh, slow, action], undo: [touch, acted], reversible: true}}, max_duration: 2s}}
"""
    daemon = make(config).start()
    with Agent(daemon):
        daemon.send("end", run="retried", task="retried", status="error")
        eventually((tmp_path / "began-action").exists)
        daemon.send("end", run="checked", task="checked")
        eventually((tmp_path / "began-check").exists)
        daemon.hook.answering.clear()
        daemon.send("start", run="asked", task="asked")
        eventually(lambda: any(path == "/alive" for path, _, _ in daemon.hook.requests))
        daemon.process.send_signal(signal.SIGSTOP)
        eventually(lambda: psutil.Process(daemon.process.pid).status() == psutil.STATUS_STOPPED)
        (tmp_path / "go").touch()
        daemon.hook.answering.set()
        time.sleep(WINDOW_S + 1)
        daemon.process.send_signal(signal.SIGCONT)
        daemon.until("complete", "checked")
        assert daemon.saw_no_trouble()
    assert (daemon.states("checked"), daemon.states("asked")) == ({"working", "complete"}, {"starting"})
    assert daemon.view("retried")["incident"]["action"]["result"] == "done"
    assert daemon.hook.types() == [] and "was_blind" in daemon.log.read_text()
