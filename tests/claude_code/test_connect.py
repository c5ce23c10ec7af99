import json
import stat

import pytest

THEIRS = {
    "model": "opus",
    "env": {"GREETING": "grüß dich"},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]},
}


@pytest.fixture
def settings(tmp_path):
    path = tmp_path / "home/.claude/settings.json"
    path.parent.mkdir(parents=True)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_connect_is_repeatable_keeps_what_is_there_and_remove_restores_every_byte(cli, settings, encoding):
    original = json.dumps(THEIRS, indent=4).encode(encoding)
    settings.write_bytes(original)
    assert cli("connect", "claude-code").exit_code == 0
    once = settings.read_bytes()
    cli("connect", "claude-code")
    assert settings.read_bytes() == once
    connected = json.loads(once)
    assert (connected["model"], connected["env"]["GREETING"]) == ("opus", "grüß dich")
    assert [len(connected["hooks"][event]) for event in ("Stop", "PreToolUse")] == [2, 1]
    cli("connect", "claude-code", "--remove")
    assert (settings.read_bytes(), list(settings.parent.iterdir())) == (original, [settings])


def test_remove_keeps_what_the_user_changed_since(cli, settings):
    settings.write_text(json.dumps(THEIRS))
    cli("connect", "claude-code")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"model": "haiku"}))
    cli("connect", "claude-code", "--remove")
    assert json.loads(settings.read_text()) == THEIRS | {"model": "haiku"}


def test_remove_leaves_no_settings_where_there_were_none(cli, settings):
    cli("connect", "claude-code")
    cli("connect", "claude-code", "--url", "http://127.0.0.1:9")
    assert settings.read_text().count("127.0.0.1") == 1
    cli("connect", "claude-code", "--remove")
    assert list(settings.parent.iterdir()) == []


def test_the_users_own_telemetry_is_left_alone(cli, settings):
    settings.write_text(json.dumps({"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector"}}))
    assert "left as they are" in cli("connect", "claude-code").output
    assert list(json.loads(settings.read_text())["env"]) == ["OTEL_EXPORTER_OTLP_ENDPOINT"]


def test_linked_settings_stay_linked_and_the_token_is_in_no_command_line(cli, settings, tmp_path):
    (tmp_path / "dotfile.json").write_text("{}")
    settings.symlink_to(tmp_path / "dotfile.json")
    cli("connect", "claude-code", "--token", "ingest-secret")
    assert settings.is_symlink()
    assert "ingest-secret" not in json.dumps(json.loads(settings.read_text())["hooks"])
    assert stat.S_IMODE((settings.parent / "watchd/curlrc").stat().st_mode) == 0o600


@pytest.mark.parametrize("content", ['{"model": "opus",}', '{"hooks": []}', '{"env": 5}', "[]"])
def test_broken_settings_are_named_and_not_touched(cli, settings, content):
    settings.write_text(content)
    result = cli("connect", "claude-code")
    assert (result.exit_code, settings.read_text()) == (2, content)
    assert f"{settings}" in result.stderr and "Nothing was changed" in result.stderr


@pytest.mark.parametrize("name", ["OTEL_EXPORTER_OTLP_ENDPOINT", "CLAUDE_CODE_ENABLE_TELEMETRY", "OTEL_LOGS_EXPORTER"])
@pytest.mark.parametrize("connected_before", [False, True])
def test_telemetry_that_the_shell_exports_is_left_alone_or_given_back(cli, settings, name, connected_before):
    if connected_before:
        cli("connect", "claude-code")
    assert f"{name} in the environment" in cli("connect", "claude-code", env={name: "1"}).output
    assert not json.loads(settings.read_text()).get("env")


def test_so_is_that_of_the_project(cli, settings, tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text('{"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector"}}')
    assert "left as they are" in cli("connect", "claude-code").output


def test_connecting_again_from_inside_a_session_keeps_watchds_own_telemetry(cli, settings):
    cli("connect", "claude-code")
    env = json.loads(settings.read_text())["env"]
    cli("connect", "claude-code", env=env)
    assert json.loads(settings.read_text())["env"] == env != {}


@pytest.mark.parametrize(
    ("version", "left_out"),
    [("2.1.358", set()), ("2.1.101", set()), ("2.1.80", {"Interrupt", "PostToolBatch"})],
)
def test_an_old_version_is_given_no_event_that_would_switch_all_its_hooks_off(
    cli, settings, tmp_path, version, left_out
):
    source = {"command": ["sh", "-c", f"echo '{version} (Claude Code)'"]}
    (tmp_path / "watchd.yaml").write_text(json.dumps({"version": 1, "sources": {"claude_code": source}}))
    assert ("has no hook for" in cli("connect", "claude-code").output) == bool(left_out)
    assert {"Stop", "StopFailure", "Interrupt", "PostToolBatch"} - set(
        json.loads(settings.read_text())["hooks"]
    ) == left_out
