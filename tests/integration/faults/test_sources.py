"""A followed file that cannot be read for a while."""

import fcntl
import json
import signal
import time
from contextlib import contextmanager, suppress

import pytest

from tests.integration.faults.daemon import JOB, WINDOW_S
from tests.live import eventually


@contextmanager
def forbidden(path):
    mode = path.stat().st_mode
    path.chmod(0)
    yield
    path.chmod(mode)


@contextmanager
def gone(path):
    moved = path.rename(path.with_name("elsewhere"))
    yield
    moved.rename(path)


@contextmanager
def hanging(path):
    """A lease makes another process's `open` wait, as a dead network mount does."""

    def lease():
        with suppress(BlockingIOError):
            return fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK) == 0

    earlier = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with path.open("ab", buffering=0) as file:
        eventually(lease)
        file.write(b"\n")
        yield
    signal.signal(signal.SIGIO, earlier)


@pytest.mark.parametrize(
    ("fault", "name", "cause"),
    [
        (forbidden, "logs/agent.ndjson", "Permission denied"),
        (forbidden, "logs", "Permission denied"),
        (gone, "logs", "No such file or directory"),
        (hanging, "logs/agent.ndjson", "has not answered"),
    ],
)
def test_its_runs_are_uncertain_and_then_go_on_with_each_event_counted_once(make, tmp_path, fault, name, cause):
    (tmp_path / "logs").mkdir()
    written = 0

    def work():
        nonlocal written
        written += 1
        with (tmp_path / "logs/agent.ndjson").open("a") as file:
            for kind in ("progress", "usage"):
                file.write(json.dumps({"run": "r1", "task": "job", "kind": kind, "value": written}) + "\n")

    config = JOB + "sources: {native: {files: [logs/*.ndjson]}}"
    constants = {"watchd.worker.sources._POLL_S": 1} if fault is hanging else {}
    daemon = make(config, unprivileged=fault is forbidden, constants=constants).start()
    work(), work()
    daemon.until("working")
    with fault(tmp_path / name):
        if fault is forbidden:
            (tmp_path / "logs/agent.ndjson").touch()
        until = time.monotonic() + WINDOW_S + 1
        assert daemon.until("uncertain", seconds=10)["reasons"] == ["source_unreadable"]
        assert cause in daemon.notice("source.unreadable")["summary"]
        assert cause in " ".join(daemon.cli("status").stdout.split())
        time.sleep(max(0, until - time.monotonic()))
    time.sleep(1.2)  # it is read again before the agent has said anything new
    work()
    eventually(lambda: daemon.view()["totals"]["model_calls"] >= written)
    assert daemon.until("working")["totals"]["model_calls"] == written
    assert not daemon.states() & {"stuck", "unreachable"} and not (tmp_path / "acted").exists()
    assert daemon.hook.types() == ["source.unreadable"]


def test_the_wait_for_a_read_that_hangs_is_no_missed_heartbeat(make, tmp_path):
    (log := tmp_path / "agent.ndjson").write_text(json.dumps({"run": "r1", "task": "job", "kind": "heartbeat"}) + "\n")
    config = JOB.replace(f": {WINDOW_S}s", ": 6s") + "sources: {native: {files: [agent.ndjson]}}"
    daemon = make(config, constants={"watchd.worker.sources._POLL_S": 10}).start()
    with hanging(log):
        daemon.until("uncertain", seconds=20)
    assert daemon.states() == {"starting", "uncertain"} and not (tmp_path / "acted").exists()
