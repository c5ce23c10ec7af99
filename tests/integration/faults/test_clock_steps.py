"""A host whose date is set back or forward, by libfaketime. The monotonic clock goes on as usual."""

import subprocess
import time
from pathlib import Path

import pytest

from tests.live import WATCHD, Live, eventually, free_port
from tests.live_worker import TOKEN, LiveWorker

HOUR, YEAR = 3600, 365 * 86400
STEPS = pytest.mark.parametrize("step", [-HOUR, YEAR], ids=["back", "forward"])
TASKS = """
tasks:
  job: {owner: ops, workdir: ., window: 2s, startup: 0s}
  slow: {owner: ops, workdir: ., outcome: [{command: [sh, -c, "touch began; sleep 600"], timeout: 3s}]}
sources: {native: {files: [events.ndjson]}}
"""


class Clock:
    def __init__(self, folder):
        self._file = folder / "clock"
        library = next(Path("/usr/lib").glob("**/faketime/libfaketimeMT.so.1"))
        self.env = {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(self._file), "FAKETIME_NO_CACHE": "1"}
        self.env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0", "NO_FAKE_STAT": "1"}
        # libfaketime breaks the call that is behind `time.sleep`, by moving its monotonic deadline too.
        (folder / "sitecustomize.py").write_text(
            "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds)\n"
        )
        self.env["PYTHONPATH"] = str(folder)
        self.set(0)

    def set(self, offset_s):
        (draft := self._file.with_suffix(".new")).write_text(f"{offset_s:+}")
        draft.rename(self._file)


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path)


@pytest.fixture
def started():
    made = []
    yield lambda process: made.append(process) or process.start()
    for each in reversed(made):
        each.close_and_check_log()


def goes_on_through(step, clock, host, daemon):
    """Each of these would wait for an hour if it went by the date."""
    host.send("end", run="checked", task="slow")
    eventually((host.folder / "began").exists)
    host.send("start", run="quiet")
    clock.set(step)
    (host.folder / "events.ndjson").write_text('{"run": "filed", "kind": "end", "task": "job", "status": "error"}\n')
    assert daemon.notice("run.failed")["run"].startswith("filed")
    daemon.until("uncertain", "quiet")
    daemon.until("uncertain", "checked")
    assert host.answers("/readyz")


@STEPS
def test_a_daemon_ticks_looks_pings_and_delivers_through_a_step(started, tmp_path, clock, step):
    daemon = started(Live(tmp_path, f'{TASKS}heartbeat: {{url: "HOOK/ping", every: 1s}}', clock.env))
    goes_on_through(step, clock, daemon, daemon)
    assert ("clock_stepped_back" if step < 0 else "was_blind") in daemon.log.read_text()
    daemon.hook.requests.clear()
    eventually(lambda: [path for path, _, _ in daemon.hook.requests].count("/ping") > 1)


def test_a_notice_that_awaits_its_retry_is_not_put_off_by_a_step_back(started, tmp_path, clock):
    daemon = started(Live(tmp_path, TASKS, clock.env))
    daemon.hook.status = 500
    daemon.send("end", status="error")
    eventually(lambda: daemon.hook.requests)
    clock.set(-HOUR)
    eventually(lambda: len(daemon.hook.requests) > 2)


@STEPS
def test_a_worker_looks_polls_and_reports_through_a_step(started, tmp_path, clock, step):
    auth = f"auth: {{operators: {{me: operator-token}}, workers: {{ci: {TOKEN}}}}}"
    daemon = started(Live(tmp_path, TASKS.partition("sources")[0] + auth, token="operator-token"))
    worker = started(LiveWorker(tmp_path / "host", daemon.url, TASKS, clock.env))
    goes_on_through(step, clock, worker, daemon)


@STEPS
@pytest.mark.parametrize(("check", "status"), [("true", 0), ("sleep 600", 4)])
def test_watchd_run_gives_its_verdict_after_a_step(tmp_path, clock, step, check, status):
    (config := tmp_path / "watchd.yaml").write_text(
        f"version: 1\ntasks: {{job: {{workdir: ., outcome: [{{command: [sh, -c, '{check}'], timeout: 1s}}]}}}}"
    )
    script = "touch began; until [ -e go ]; do sleep 0.1; done"
    command = [*WATCHD, "run", "-c", config, "--task", "job", "--verify", "--", "sh", "-c", script]
    env = clock.env | {"PATH": "/usr/bin:/bin", "WATCHD_URL": f"http://127.0.0.1:{free_port()}"}
    with subprocess.Popen(command, env=env, cwd=tmp_path) as run:
        try:
            eventually((tmp_path / "began").exists)
            clock.set(step)
            time.sleep(0.5)
            (tmp_path / "go").touch()
            assert run.wait(60) == status
        finally:
            run.kill()
