"""`check --live` on whether an action could reach Claude Code."""

import json

import pytest

from tests.live import free_port

NUDGE = {"false_success": {"nudge": "Go on."}}


@pytest.fixture
def check(cli, tmp_path):
    """Writes a config and, unless told not to, connects. Returns a function that gives what failed."""
    (tmp_path / "home/.claude").mkdir(parents=True, exist_ok=True)

    def check(recovery=NUDGE, *, connect=(), match=None, source=None, top=None, **task):
        match = {"runtime": "claude_code", "workdir": str(tmp_path)} | (match or {})
        task = {"match": match, "mode": "recover", "recovery": recovery} | task
        config = {"version": 1, "listen": f"127.0.0.1:{free_port()}", "sources": {"claude_code": source or {}}}
        (tmp_path / "watchd.yaml").write_text(json.dumps(config | {"tasks": {"job": task}} | (top or {})))
        if connect is not None:
            assert cli("connect", "claude-code", *connect).exit_code == 0
        return failures

    def failures():
        result = cli("check", "--live", "--json")
        found = " ".join(each["found"] for each in json.loads(result.stdout)["trials"] if not each["ok"])
        assert result.exit_code == bool(found)
        return found

    return check


def add_settings(path, keys):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))


@pytest.mark.parametrize(
    ("options", "failure"),
    [
        ({}, ""),
        ({"connect": None}, "it is not connected"),
        ({"connect": None, "top": {"sources": {}}}, "it is not connected"),
        ({"connect": None, "mode": "notify"}, ""),
        ({"connect": None, "recovery": {}}, ""),
        ({"connect": None, "match": {"interactive": True}}, ""),  # through the inbox
        ({"connect": None, "match": {"host": "elsewhere"}}, ""),
        ({"connect": None, "match": {"runtime": "native"}}, ""),
        ({"connect": ["--url", "http://127.0.0.1:9"]}, "its hook reports to http://127.0.0.1:9"),
        ({"connect": ["--token", "old"], "top": {"auth": {"ingest_token": "new"}}}, "ingest token"),
        ({"hold": "0s"}, "Make `hold` longer"),
        ({"recovery": {"failed": {"nudge": "Go on."}}}, "Use another action"),
        ({"recovery": {"stuck": {"interrupt": "Stop."}}}, ""),
        ({"recovery": {"stuck": {"interrupt": "Stop."}}, "top": {"sources": {}}}, "List claude_code under `sources`"),
        ({"recovery": {"failed": {"resume": "Go on."}}, "source": {"command": ["true"]}}, ""),
        ({"recovery": {"failed": {"resume": "Go on."}}, "env": {"PATH": "/nowhere"}}, "`claude` is not on the PATH"),
        ({"recovery": {"failed": {"resume": "Go on."}}, "top": {"sources": {}}}, "needs claude_code under `sources`"),
    ],
)
def test_an_action_with_no_route_fails_the_check(check, options, failure):
    found = check(**options)()
    assert failure in found and bool(found) == bool(failure)


@pytest.mark.parametrize("file", ["home/.claude/settings.json", ".claude/settings.local.json"])
@pytest.mark.parametrize("mode", ["recover", "notify"])
def test_hooks_that_are_switched_off_fail_only_a_task_that_nudges(check, tmp_path, file, mode):
    failures = check(mode=mode)
    add_settings(tmp_path / file, {"disableAllHooks": True})
    assert ("`disableAllHooks`" in failures()) if mode == "recover" else not failures()


def test_a_missing_script_or_stop_hook_is_named(check, tmp_path):
    failures, settings = check(), tmp_path / "home/.claude/settings.json"
    (tmp_path / "home/.claude/watchd/hook.sh").unlink()
    add_settings(settings, {"hooks": json.loads(settings.read_text())["hooks"] | {"Stop": []}})
    assert all(hint in failures() for hint in ("missing or damaged", "its Stop hook is missing"))


@pytest.mark.parametrize(
    "keys", [{"crossSessionInbound": "hold"}, {"permissions": {"defaultMode": "bypassPermissions"}}]
)
def test_an_inbox_that_would_hold_the_nudge_is_no_route(check, tmp_path, keys):
    add_settings(tmp_path / "home/.claude/settings.json", keys)
    assert "it is not connected" in check(connect=None, match={"interactive": True})()


def test_a_resume_is_looked_for_on_the_path_of_the_daemon_that_runs(live, tmp_path):
    (tmp_path / "home/.claude").mkdir(parents=True, exist_ok=True)
    (tmp_path / "claude").touch(mode=0o755)
    task = "{mode: recover, recovery: {failed: {resume: Go on.}}}"
    daemon = live(f"sources: {{claude_code: {{}}}}\ntasks: {{job: {task}}}", env={"PATH": "/nowhere"})
    assert (
        "not on the PATH that it would have (/nowhere)"
        in daemon.cli("check", "--live", env={"PATH": str(tmp_path)}).stdout
    )
    daemon.stop()
    assert daemon.cli("check", "--live", env={"PATH": str(tmp_path)}).returncode == 0
