"""The shipped units, under a real systemd in private namespaces. It needs root."""

import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from tests.live import eventually

ROOT = Path(__file__).parents[2]
CONFIG = """
version: 1
listen: 127.0.0.1:{port}
auth: {{operators: {{oncall: "${{TOKEN}}"}}}}
tasks:
  {task}: {{workdir: /tmp, outcome: [{{file: out.md}}]}}
"""


class Sandbox:
    def __init__(self, folder, pid):
        self.folder, self.pid = folder, pid

    def run(self, *command):
        env = {"PATH": "/opt/watchd/bin:/usr/bin:/bin", "WATCHD_TOKEN": "operator-token"}
        enter = ["/usr/bin/nsenter", f"--target={self.pid}", "--all"]
        return subprocess.run([*enter, *command], env=env, capture_output=True, text=True, timeout=120)

    def show(self, name, unit="watchd"):
        return self.run("systemctl", "show", "--value", f"--property={name}", unit).stdout.strip()


@pytest.fixture
def sandbox(tmp_path):
    assert os.geteuid() == 0, "this test starts systemd in namespaces of its own, which takes root"
    folder = tmp_path / "etc"
    folder.mkdir(mode=0o755)
    for name, port in (("watchd", 7318), ("agent", 7319)):
        (folder / f"{name}.yaml").write_text(CONFIG.format(port=port, task="first"))
        (folder / f"{name}.env").write_text("TOKEN=operator-token\n")
    unified = next(part.mountpoint for part in psutil.disk_partitions(all=True) if part.fstype == "cgroup2")
    own = next(line[3:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::"))
    group = Path(unified + own, f"watchd-test-{uuid.uuid4().hex[:8]}")
    group.mkdir()
    namespaces = ["--pid", "--mount", "--net", "--uts", "--ipc", "--cgroup", "--fork", "--mount-proc", "--kill-child"]
    script = ["sh", Path(__file__).with_name("systemd-sandbox.sh"), folder, ROOT, sys.base_prefix]
    script += [ROOT / name for name in (".venv", "watchd", "adapters", "policies", "systemd")]
    join = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group]
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    outer = subprocess.Popen([*join, "unshare", *namespaces, *script], env=env, cwd="/", stdin=subprocess.DEVNULL)
    try:
        first = eventually(lambda: psutil.Process(outer.pid).children())[0]
        eventually(lambda: first.name() == "systemd")  # before that, `run` would still see the host's files
        sandbox = Sandbox(folder, first.pid)
        eventually(lambda: sandbox.show("ActiveState", "default.target") == "active")
        yield sandbox
    finally:
        outer.kill()
        outer.wait()
        eventually(lambda: "populated 0" in (group / "cgroup.events").read_text())
        for path, _, _ in os.walk(group, topdown=False):
            Path(path).rmdir()
        print((folder / "log").read_text() if (folder / "log").exists() else "")


def test_systemd_analyze_has_nothing_to_say(sandbox):
    sandbox.run("sh", "-c", "mkdir -p /root/.local/bin /tmp/xdg && ln -s /opt/watchd/bin/watchd /root/.local/bin/")
    as_user = ["env", "HOME=/root", "XDG_RUNTIME_DIR=/tmp/xdg"]
    units = list(ROOT.glob("systemd/**/*.service"))
    assert len(units) == 5
    for unit in units:
        options = ["--user"] if unit.parent.name == "user" else []
        verify = ["systemd-analyze", *options, "verify", "--recursive-errors=no", unit]
        result = sandbox.run(*as_user, *verify)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_unit_becomes_ready_reloads_and_is_restarted_by_the_watchdog_when_frozen(sandbox):
    assert sandbox.run("systemctl", "start", "watchd").returncode == 0
    assert sandbox.run("watchd", "status").stdout == "No open runs.\n"
    assert sandbox.run("stat", "--format=%U %a", "/var/lib/watchd/watchd.db").stdout == "watchd 600\n"
    assert "a copy of /var/lib/watchd/watchd.db" in sandbox.run("watchd", "backup", "/tmp/copy.db").stdout
    pid = sandbox.show("MainPID")

    config = sandbox.folder / "watchd.yaml"
    config.write_text(CONFIG.format(port=7318, task="second"))
    assert sandbox.run("systemctl", "reload", "watchd").returncode == 0
    # The hardening leaves /tmp and other users' processes in view.
    sandbox.run("watchd", "run", "--task", "second", "--run", "r1", "--", "sh", "-c", "sleep 5; touch /tmp/out.md")
    eventually(lambda: "complete" in sandbox.run("watchd", "status", "--task", "second").stdout)
    assert "unreachable" not in sandbox.run("watchd", "explain", "r1").stdout

    config.write_text("version: 1\ntsaks: {}")
    assert sandbox.run("systemctl", "reload", "watchd").returncode != 0
    assert "did you mean `tasks`?" in (sandbox.folder / "log").read_text()
    assert (sandbox.show("MainPID"), sandbox.show("NRestarts")) == (pid, "0")

    config.write_text(CONFIG.format(port=7318, task="second"))
    sandbox.run("sh", "-c", f"kill -STOP {pid}")
    eventually(lambda: sandbox.show("NRestarts") == "1" and sandbox.show("ActiveState") == "active", 60)
    assert "complete" in sandbox.run("watchd", "status").stdout
    assert sandbox.run("systemctl", "stop", "watchd").returncode == 0
    assert sandbox.show("Result") == "success"


def test_the_template_runs_as_the_agents_user(sandbox):
    assert sandbox.run("systemctl", "start", "watchd@agent").returncode == 0
    assert sandbox.run("watchd", "status", "--url", "http://127.0.0.1:7319").stdout == "No open runs.\n"
    assert sandbox.run("stat", "--format=%U", "/var/lib/watchd-agent/watchd.db").stdout == "agent\n"
    copied = sandbox.run("watchd", "backup", "-c", "/etc/watchd/agent.yaml", "/tmp/copy.db")
    assert "a copy of /var/lib/watchd-agent/watchd.db" in copied.stdout, copied.stderr
    environment = sandbox.run("cat", f"/proc/{sandbox.show('MainPID', 'watchd@agent')}/environ").stdout
    assert "PATH=/home/agent/.local/bin:/home/agent/bin:/usr/" in environment


SANDBOXED = """
version: 1
listen: 127.0.0.1:{port}
auth: {{operators: {{oncall: "${{TOKEN}}"}}, workers: {{ci: "${{CI_TOKEN}}"}}}}
tasks:
  job:
    workdir: /tmp
    outcome:
      - command: [unshare, --map-root-user, --pid, --fork, --mount-proc, "true"]
      - command: [bwrap, --unshare-all, --ro-bind, /, /, --proc, /proc, --dev, /dev, "true"]
"""


@pytest.mark.parametrize("unit", ["watchd", "watchd@agent", "watchd-worker@agent"])
def test_a_check_can_make_a_sandbox_of_its_own(sandbox, unit):
    # Covered for systemd's start, it would itself make the kernel refuse a new /proc.
    assert sandbox.run("umount", "/proc/sys").returncode == 0
    set_up_a_worker(sandbox, "WATCHD_WORKER_TOKEN=token-of-the-worker\nTOKEN=operator-token\nCI_TOKEN=unused")
    for name, port in (("watchd", 7318), ("agent", 7319)):
        (sandbox.folder / f"{name}.yaml").write_text(SANDBOXED.format(port=port))
    assert sandbox.run("systemctl", "start", "watchd", unit).returncode == 0
    takes, judges = 7318 if unit == "watchd" else 7319, 7319 if unit == "watchd@agent" else 7318
    sandbox.run("watchd", "emit", "end", "--status=ok", "--task=job", "--run=r1", f"--url=http://127.0.0.1:{takes}")
    explain = ["watchd", "explain", "r1", f"--url=http://127.0.0.1:{judges}"]
    said = eventually(lambda: re.search("complete|false_success|uncertain", sandbox.run(*explain).stdout))
    assert said[0] == "complete", said.string


SHARED = """
version: 1
listen: 127.0.0.1:{port}
auth: {{operators: {{oncall: "${{TOKEN}}"}}, workers: {{ci: "${{CI_TOKEN}}"}}}}
tasks:
  {task}: {{workdir: /tmp, outcome: [{{command: [sh, -c, 'env > check.env; id -un > checker']}}]}}
"""
WORKER = "watchd-worker@agent"


def set_up_a_worker(sandbox, environment):
    """Its config names the daemon's secrets, which it is not given."""
    for name, port in (("watchd", 7318), ("agent", 7319)):
        (sandbox.folder / f"{name}.yaml").write_text(SHARED.format(port=port, task="first"))
    (sandbox.folder / "watchd.env").write_text("TOKEN=operator-token\nCI_TOKEN=token-of-the-worker\n")
    (sandbox.folder / "agent.env").write_text(f"WATCHD_URL=http://127.0.0.1:7318\n{environment}\n")


def is_verified_by_the_worker(sandbox, task):
    sandbox.run("watchd", "emit", "end", "--status=ok", f"--task={task}", "--run=r1", "--url=http://127.0.0.1:7319")
    eventually(lambda: "complete" in sandbox.run("watchd", "status", "--task", task).stdout)
    environment = sandbox.run("cat", "/tmp/check.env").stdout
    assert "PATH=/home/agent/.local/bin:" in environment
    assert not any(text in environment for text in ("token-of-the-worker", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET"))
    return sandbox.run("cat", "/tmp/checker").stdout == "agent\n"


def test_the_worker_starts_before_its_daemon_reloads_and_is_restarted_by_the_watchdog(sandbox):
    set_up_a_worker(sandbox, "WATCHD_WORKER_TOKEN=token-of-the-worker")
    assert sandbox.run("systemctl", "start", WORKER).returncode == 0
    assert sandbox.run("systemctl", "start", "watchd").returncode == 0
    assert sandbox.run("stat", "--format=%U %a", "/var/lib/watchd-agent/watchd-worker.db").stdout == "agent 600\n"
    pid, config = sandbox.show("MainPID", WORKER), sandbox.folder / "agent.yaml"

    config.write_text("version: 1\ntsaks: {}")
    assert sandbox.run("systemctl", "reload", WORKER).returncode != 0
    assert "did you mean `tasks`?" in (sandbox.folder / "log").read_text()
    config.write_text(SHARED.format(port=7320, task="second"))
    sandbox.run("systemctl", "reload", WORKER)
    eventually(lambda: "Kept the old config" in sandbox.show("StatusText", WORKER))
    config.write_text(SHARED.format(port=7319, task="second"))
    assert sandbox.run("systemctl", "reload", WORKER).returncode == 0
    assert is_verified_by_the_worker(sandbox, "second")
    assert (sandbox.show("MainPID", WORKER), sandbox.show("NRestarts", WORKER)) == (pid, "0")

    sandbox.run("sh", "-c", f"kill -STOP {pid}")
    eventually(lambda: (sandbox.show("NRestarts", WORKER), sandbox.show("ActiveState", WORKER)) == ("1", "active"), 60)
    assert sandbox.run("systemctl", "stop", WORKER).returncode == 0
    assert sandbox.show("Result", WORKER) == "success"


def test_the_workers_token_may_be_a_credential_and_a_wrong_one_is_not_tried_again(sandbox):
    set_up_a_worker(sandbox, "")
    (token := sandbox.folder / "token").write_text("wrong\n")
    token.chmod(0o600)
    (sandbox.folder / "token.conf").write_text("[Service]\nLoadCredential=WATCHD_WORKER_TOKEN:/etc/watchd/token\n")
    sandbox.run("install", "-Dm644", "/etc/watchd/token.conf", f"/run/units/{WORKER}.service.d/token.conf")
    sandbox.run("systemctl", "daemon-reload")
    assert sandbox.run("systemctl", "start", "watchd").returncode == 0
    assert sandbox.run("systemctl", "start", WORKER).returncode != 0
    assert sandbox.show("ActiveState", WORKER) == "failed"
    assert "that token is not valid here" in (sandbox.folder / "log").read_text()

    token.write_text("token-of-the-worker\n")
    assert sandbox.run("systemctl", "start", WORKER).returncode == 0
    assert sandbox.run("systemctl", "reload", WORKER).returncode == 0
    assert is_verified_by_the_worker(sandbox, "first")
