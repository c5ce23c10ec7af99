"""Codex and Gemini record no dollars, so theirs are estimates."""

import json

import pytest

from tests.sessions.playback import write_files


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("codex/success_direct", ("", ""), 0.0157),  # as ccusage has it
        ("codex/success", ("", ""), 0.0042),
        ("codex/success", ('"thread_settings": null', '"thread_settings": {"service_tier": "priority"}'), 0.0084),
        ("codex/success", ('"rig"', '"ollama"'), None),
        ("gemini/auto_model", ("", ""), 0.001103),  # as ccusage has it
        ("gemini/success", ("2026-12-", "2026-11-"), 0.0033),  # likewise, before this model's price fell
        ("gemini/success", ("", ""), 0.001642),
    ],
)
def test_a_scan_prices_each_call(cli, tmp_path, name, change, expected):
    for path in write_files(name, tmp_path / "recorded"):
        path.write_text(path.read_text().replace(*change))
    (run,) = map(json.loads, cli("scan", "--json", "recorded").stdout.splitlines())
    assert (run["totals"]["cost_usd"], run["totals"]["cost_estimated"]) == (expected, expected is not None)
