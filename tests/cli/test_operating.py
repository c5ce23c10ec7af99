"""The commands that talk to a daemon."""

import json

import pytest

from tests.live import free_port

CONFIG = """
auth: {ingest_token: "${INGEST}", operators: {oncall: "${ONCALL}"}}
owners: {ops: [{webhook: "${HOOK_URL}"}]}
tasks:
  job:
    mode: recover
    workdir: .
    outcome: [{file: out.md}]
    recovery: {false_success: {nudge: "Not yet: {missing}"}}
"""


def test_a_shell_script_is_nudged_and_an_operator_pauses_silences_and_closes(live, cli, monkeypatch):
    tokens = {"INGEST": "ingest-token", "ONCALL": "operator-token"}
    daemon = live(CONFIG, env=tokens | {"HOOK_URL": "http://127.0.0.1:9/"}, token="operator-token")
    run = "[bold]../nightly 1"

    monkeypatch.setenv("INGEST", "ingest-token")  # a script has its own token, and none of the other secrets
    assert cli("emit", "start", "--run", run, "--task", "job", "--label", "a=b").exit_code == 0
    assert cli("emit", "claim", "--run", run).stdout == "Not yet: out.md does not exist\n"
    bad = cli("emit", "progress", "--run", run, "--value", "many")
    assert (bad.exit_code, "value:" in bad.stderr) == (2, True)

    monkeypatch.setenv("ONCALL", "operator-token")
    assert json.loads(cli("status", "--json").stdout).keys() <= daemon.view("%5Bbold%5D..%2Fnightly 1").keys()
    cli("pause", "--reason", "upgrade")
    silence = json.loads(cli("silence", "--task", "job", "--for", "2h", "--reason", "known", "--json").stdout)
    status = cli("status").stdout
    assert "false_success  job on " in status
    assert all(part in status for part in (f"[a=b]  {run}", "paused, by oncall: upgrade", "task job, until"))
    assert 'nudge "Not yet: out.md does not exist"' in cli("explain", run).stdout
    assert cli("silence", "--task", "jbo", "--for", "2h", "--reason", "x").exit_code == 2
    assert cli("silence", "--task", "job").exit_code == cli("explain", "nobody").exit_code == 2

    for command in (["unpause"], ["silence", "--remove", silence["id"]], ["close", run]):
        assert cli(*command).exit_code == 0
    assert cli("status").stdout == "No open runs.\n"


def test_a_daemon_that_is_away_is_named(cli):
    result = cli("status", "--url", f"http://127.0.0.1:{free_port()}")
    assert (result.exit_code, "Is `watchd serve` running?" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("scheme", "token", "message"), [("", "abc", "must start with http://"), ("http://", "abc\r", "a line ending")]
)
def test_a_slip_in_the_address_or_token_is_not_blamed_on_the_daemon(cli, scheme, token, message):
    result = cli("status", "--url", f"{scheme}127.0.0.1:{free_port()}", "--token", token)
    assert (result.exit_code, message in result.stderr) == (2, True)
