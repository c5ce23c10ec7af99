"""The scripted model's calls cost $0.009 each, by Claude Code's own account."""

import json

import pytest

from tests.claude_code.playback import Playback, write_transcripts
from tests.claude_code.test_transcripts import prompt, write


@pytest.fixture
def scan(cli, tmp_path):
    def totals():
        (run,) = map(json.loads, cli("scan", "--json", tmp_path / "projects").stdout.splitlines())
        return run["totals"]["cost_usd"], run["totals"]["cost_estimated"]

    return totals


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("working", (0.054, False)),
        ("old_version", (0.054, True)),  # it writes no total
        ("kill9", (0.027, True)),  # its total leaves out the process that was killed
        ("ask_and_idle", (0.027, False)),  # only its total has the call for the title
        ("subagent_background", (0.045, False)),
    ],
)
def test_a_scan_finds_the_dollars_that_were_served(scan, tmp_path, name, expected):
    write_transcripts(name, tmp_path / "projects/p")
    assert scan() == expected


@pytest.mark.parametrize("name", ["working", "old_version", "ask_and_idle", "subagent_background"])
def test_all_channels_together_count_what_the_transcript_does(timeline, scan, tmp_path, name):
    write_transcripts(name, tmp_path / "projects/p")
    assert Playback(timeline, name).play().view()["totals"]["cost_usd"] == scan()[0]


def test_the_last_line_of_a_response_sets_its_price(scan, tmp_path):
    first = {"input_tokens": 1000, "cache_creation_input_tokens": 1000, "output_tokens": 1}
    last = first | {"output_tokens": 100, "speed": "fast", "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    message = {"id": "m1", "model": "claude-opus-4-8", "content": []}
    lines = [{"type": "assistant", "message": message | {"usage": usage}} for usage in (first, last, last)]
    write(tmp_path / "projects/p/s1.jsonl", [prompt(), *lines])
    assert scan() == (0.035, True)  # 1,000 at $10 a million, 1,000 at $20 and 100 at $50
