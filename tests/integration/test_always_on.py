"""Services that are really killed: a polling loop, a shell loop under `watchd run`, and the OpenClaw gateway."""

import os
import signal
import subprocess
import sys

import pytest

from tests.integration.openclaw import OpenClaw
from tests.live import WATCHD, eventually

DOWN, BACK = "run.unreachable", "incident.resolved"
LOOP = """
import pathlib, time
from watchd.client import watch

with watch("job", heartbeats=False) as run:
    while not pathlib.Path("stop").exists():
        if (order := pathlib.Path("order")).exists():
            run.turn()
            order.unlink()
            pathlib.Path("out.md").write_text("done")
            run.claim()
        while pathlib.Path("hang").exists():
            time.sleep(0.1)
        run.idle()
        time.sleep(0.1)
"""
CONFIG = """
tasks:
  job:
    always_on: true
    owner: ops
    mode: recover
    workdir: FOLDER
    window: 2s
    heartbeat: 8s
    outcome: [{file: out.md}]
    recovery: {unreachable: {command: [sh, -c, "echo >> restarts"], reversible: true}, max_duration: 1m}
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def one(daemon, *command):
        env = daemon.env | {"WATCHD_URL": daemon.url}
        started.append(subprocess.Popen(command, env=env, cwd=tmp_path, process_group=0))
        return started[-1]

    yield one
    for process in (each for each in started if each.poll() is None):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def until_told(daemon, *kinds):
    eventually(lambda: len(daemon.hook.types()) >= len(kinds), 60)
    assert daemon.hook.types() == list(kinds)


def test_a_polling_loop_that_has_claimed_is_killed_comes_back_hangs_and_stops(live, start, tmp_path):
    daemon = live(CONFIG.replace("mode: recover", "mode: notify"))
    (tmp_path / "order").touch()
    loop = start(daemon, sys.executable, "-c", LOOP)
    (run,) = eventually(lambda: daemon.http.get("/v1/runs?state=complete").json()["runs"])
    loop.kill()
    until_told(daemon, DOWN)
    loop = start(daemon, sys.executable, "-c", LOOP)
    until_told(daemon, DOWN, BACK)
    (tmp_path / "hang").touch()
    until_told(daemon, DOWN, BACK, DOWN)
    assert daemon.view("job:service")["window"]["down_reason"] == "heartbeat_missed"
    (tmp_path / "hang").unlink()
    until_told(daemon, DOWN, BACK, DOWN, BACK)
    (tmp_path / "stop").touch()
    assert daemon.until("ended", "job:service")["reasons"] == ["service_stopped"]
    assert [result["state"] for result in daemon.view(run["run"])["results"]] == ["complete"]


def test_a_command_that_dies_under_watchd_run_is_restarted_once(live, start, tmp_path):
    daemon = live(CONFIG)
    start(daemon, *WATCHD, "run", "--task", "job", "--", "sh", "-c", "echo $$ > new; mv new pid; exec sleep 600")
    daemon.until("working", "job:service")
    eventually((tmp_path / "pid").exists)
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    until_told(daemon, DOWN, "incident.escalated")
    assert (tmp_path / "restarts").read_text() == "\n"


@pytest.mark.isolated
def test_an_idle_openclaw_gateway_pages_nobody_and_its_death_pages_once(live, tmp_path):
    openclaw = OpenClaw(tmp_path, {name: [["Done."]] for name in ("one", "two")})
    try:
        daemon = live(f"""
            sources: {{openclaw: {{home: "{openclaw.home}", gateway: "{openclaw.url}", log: FOLDER/gateway.log}}}}
            tasks:
              gateway:
                {{always_on: true, match: {{runtime: openclaw}}, owner: ops,
                 every: 1s, heartbeat: 2s, startup: 8s}}
        """)
        assert daemon.until("starting", "gateway:service")["reasons"] == ["service_unseen"]
        openclaw.start()
        daemon.until("working", "gateway:service")
        for script in ("one", "two"):
            openclaw.begin(script)
        eventually(lambda: len(daemon.http.get("/v1/runs?state=ended").json()["runs"]) == 2, 240)
        eventually(lambda: daemon.view("gateway:service")["window"]["contact_age_s"] > 10, 60)
        assert daemon.hook.types() == []
        openclaw.kill()
        until_told(daemon, DOWN)
        assert daemon.notice(DOWN)["run"] == "gateway:service"
        openclaw.start()
        until_told(daemon, DOWN, BACK)
    finally:
        openclaw.close()
