import json

import pytest

STUCK = '{"run": "r1", "window_s": 600, "since_progress_s": 640, "reachability": "up", "progress_delta": 0}'
FALSE = '{"run": "r2", "claimed": true, "outcome": "fail"}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_window_gets_a_verdict(cli, encoding):
    result = cli("classify", "-", input=f"{STUCK}\r\n\r\n{FALSE}\r\n".encode(encoding))
    assert [json.loads(line)["state"] for line in result.stdout.splitlines()] == ["stuck", "false_success"]


def test_another_policy_can_be_named(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("{name: mine, version: 1, rules: [{when: 'true', state: working, reason: r}]}")
    assert json.loads(cli("classify", "-", "--policy", "mine.yaml", input=STUCK).stdout)["state"] == "working"


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"claimd": true}', "did you mean `claimed`?"), ('{"outcome": "ok"}', "outcome:"), ("{", "not valid JSON")],
)
def test_a_bad_window_is_refused_with_its_line(cli, line, message):
    result = cli("classify", "-", input=f"{STUCK}\n{line}")
    assert (result.exit_code, "line 2" in result.stderr, message in result.stderr) == (2, True, True)
