"""`init`, `check --live` and completion."""

import json
import subprocess

from tests.live import WATCHD, Receiver, free_port
from watchd.config.load import load_config


def test_init_finds_runtimes_makes_fresh_private_tokens_and_replaces_nothing(cli, tmp_path):
    (tmp_path / "home/.claude").mkdir(parents=True)
    assert "watchd connect claude-code" in cli("init").stdout
    path = tmp_path / "home/.config/watchd/watchd.yaml"
    written = path.read_text()
    assert (cli("check").exit_code, path.stat().st_mode & 0o777) == (0, 0o600)
    assert (cli("init").exit_code, path.read_text()) == (2, written)
    cli("init", "-c", "other.yaml")
    first, second = load_config(path), load_config(tmp_path / "other.yaml")
    assert list(first.sources) == ["claude_code"]
    assert first.settings.auth.ingest_token != second.settings.auth.ingest_token


def test_check_live_tries_everything_but_actions_and_says_how_to_fix_what_fails(cli, tmp_path):
    hook = Receiver()
    (tmp_path / "watchd.yaml").write_text(f"""
version: 1
sources:
  claude_code: {{home: nowhere}}
  openclaw: {{home: ., log: ., gateway: "{hook.url}", command: [no-such-program]}}
owners:
  ops: [{{webhook: "{hook.url}/ops"}}, {{webhook: "http://127.0.0.1:{free_port()}/private-path"}}]
tasks:
  job:
    workdir: .
    outcome: [{{file: out.md}}]
    progress: {{command: [no-such-program]}}
    reachable: {{http: "{hook.url}/up"}}
    recovery: {{failed: {{command: [touch, acted], reversible: true}}}}
""")
    result = cli("check", "--live", "--json")
    hook.close()
    trials = {each["what"]: each for each in json.loads(result.stdout)["trials"]}
    assert [what for what, each in trials.items() if each["ok"]] == [
        "task job, outcome",
        "task job, reachable",
        "owner ops, channel 1",
    ]
    assert "Check the path" in trials["source claude_code"]["found"]
    assert all(hint in trials["source openclaw"]["found"] for hint in ("correct `gateway`", "Set `command`"))
    assert "`no-such-program` cannot be used" in trials["task job, progress"]["found"]
    assert (result.exit_code, hook.types(), (tmp_path / "acted").exists()) == (1, ["test"], False)
    assert "private-path" not in result.output


def test_completion():
    script = "from watchd.cli.main import main; main(prog_name='watchd')"
    env = {"_WATCHD_COMPLETE": "bash_complete", "COMP_WORDS": "watchd status --wa", "COMP_CWORD": "2"}
    assert (
        subprocess.run([WATCHD[0], "-c", script], env=env, capture_output=True, text=True).stdout == "plain,--watch\n"
    )
