"""The demo, from a fresh install outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

from watchd.rules.window import State

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_checkout(copy):
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    return copy


def test_the_demo_runs_from_an_install_of_a_wheel_and_of_a_repository(tmp_path):
    copy = copy_checkout(tmp_path / "project")
    for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Test"]):
        run("git", *command, cwd=copy)
    run("git", "clone", "--bare", copy, "repository", cwd=tmp_path)
    run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=copy)
    shutil.rmtree(copy)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)

    # The two share their dependencies, which take most of the time.
    for target in (next(tmp_path.glob("*.whl")), f"git+{(tmp_path / 'repository').as_uri()}"):
        run("venv/bin/pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", target, cwd=tmp_path)
        shown = run("venv/bin/watchd", "demo", cwd=tmp_path)
        assert "scripted" in shown and "Resolved on evidence" in shown
        assert all(f" {state} " in shown for state in get_args(State))
        run("venv/bin/watchd", "run", "--done", "test -e made", "--", "touch", "made", cwd=tmp_path)
        run("venv/bin/watchd", "connect", "claude-code", cwd=tmp_path)
        assert (tmp_path / "home/.claude/watchd/hook.sh").exists()
        shutil.rmtree(tmp_path / "home/.claude")
        run("venv/bin/pip", "uninstall", "--yes", "agent-watchd", cwd=tmp_path)
