"""Probes and actions that hang, ignore SIGTERM, leave children, or flood their output."""

import psutil

from tests.integration.faults.daemon import JOB, Agent
from tests.live import eventually

RUNS = 4
SCRIPTS = {
    "hangs": "sleep 600 & echo $$ $! >> pids; wait",
    "is_deaf": "trap '' TERM; setsid sleep 600 & echo $$ $! >> pids; wait",
    "floods": "trap '' TERM; yes >&2 & echo $$ $! >> pids; cat /dev/zero",
    "leaves_a_flood": "setsid yes & echo $! >> pids; sleep 0.3; exit 126",
}


def misbehave(make, tmp_path, keys):
    """Returns once all is over: no process or descriptor is left, and a healthy run was judged all along."""
    for name, script in SCRIPTS.items():
        (tmp_path / name).write_text(script)
    # Each run has a task of its own, so that all the commands run at once.
    runs = {f"{name}-{each}": name for name in SCRIPTS for each in range(RUNS)}
    tasks = [f"  {run}: {{owner: ops, workdir: ., {keys.replace('NAME', name)}}}\n" for run, name in runs.items()]
    daemon = make(JOB + "".join(tasks) + "brake: {runs: 1000}").start()
    process = psutil.Process(daemon.process.pid)
    with Agent(daemon) as agent:
        descriptors, memory = process.num_fds(), [process.memory_info().rss]
        for run in runs:
            daemon.send("end", run=run, task=run, status="error" if "recover" in keys else "ok")

        def is_over():
            memory.append(process.memory_info().rss)
            return all(
                (view := daemon.view(run))["state"] == "uncertain" or (view["incident"] or {}).get("escalated")
                for run in runs
            )

        eventually(is_over)
        assert daemon.saw_no_trouble() and agent.refused == 0
    assert max(memory) - memory[0] < 100e6  # a flood that was kept would take gigabytes
    eventually(lambda: process.num_fds() <= descriptors + 3 + 2 * len(living(tmp_path)), 10)
    return daemon


def living(tmp_path):
    pids = set(map(int, (tmp_path / "pids").read_text().split()))
    assert len(pids) == 7 * RUNS
    return [each for each in psutil.process_iter(["status"]) if each.pid in pids and each.info["status"] != "zombie"]


def test_a_probe_that_misbehaves_gives_uncertain_and_leaves_nothing(make, tmp_path):
    try:
        daemon = misbehave(make, tmp_path, "outcome: [{command: [sh, NAME], timeout: 2s}]")
        assert living(tmp_path) == []
    finally:
        for each in living(tmp_path):
            each.kill()
    for name in ("hangs", "is_deaf", "floods"):
        assert daemon.view(f"{name}-0")["window"]["missing"] == "`sh` did not finish within 2s"


def test_an_action_that_misbehaves_is_stopped_and_escalates(make, tmp_path):
    recovery = "{failed: {command: [sh, NAME], reversible: true}, max_duration: 2s}"
    try:
        daemon = misbehave(make, tmp_path, f"mode: recover, recovery: {recovery}")
        # What an action leaves behind when it exits may be the agent that it was meant to start.
        assert [each.name() for each in living(tmp_path)] == ["yes"] * RUNS
    finally:
        for each in living(tmp_path):
            each.kill()
    for name in ("hangs", "is_deaf", "floods"):
        incident = daemon.view(f"{name}-0")["incident"]
        assert (incident["escalated"], incident["action"]["result"]) == ("time_limit", "stopped")
