"""A run whose names are private is watched like any other."""

import json

from watchd.engine import controls
from watchd.events import Event
from watchd.orders import MessageRequest

ONE, OTHER = "chat:one@example.com", "chat:other@example.com"
NUDGING = "mode: recover\noutcome: [{file: /out.md}]\nrecovery: {false_success: {nudge: Go on}}"


def test_a_private_id_is_shown_as_an_alias_and_answers_to_both(timeline):
    t = timeline(NUDGING)
    t.send("tool", ONE, name="search")
    t.send("heartbeat", OTHER)
    alias = t.view(ONE)["run"]
    t.send("tool", alias, name="search")
    assert (t.view(alias)["totals"]["tool_calls"], t.view(OTHER)["totals"]["tool_calls"]) == (2, 0)
    assert alias.startswith("hidden-") and "example" not in json.dumps(t.view(ONE))
    t.restart()
    assert t.view(ONE)["run"] == alias
    assert t.do(controls.add_silence, task=None, run=ONE, until=t.now + 1, reason="x", by="me")["run"] == alias


def test_an_id_with_a_line_break_gets_an_alias_that_a_link_can_hold(timeline):
    t = timeline(NUDGING)
    t.ingest([Event(run=run, kind="start", task="job") for run in ("a", "a\n")])
    assert t.view("a")["run"] == "a" and t.view("a\n")["run"].startswith("hidden-")


def test_its_nudge_comes_back_under_the_id_that_was_sent(timeline):
    t = timeline(NUDGING)
    t.ingest([Event(run=ONE, kind="claim", task="job")])
    (message,), _ = t.report(MessageRequest([ONE, OTHER]))
    assert (message.run, message.text) == (ONE, "Go on")


def test_the_configs_own_names_still_match(timeline):
    t = timeline("match: {labels: {user: one@example.com}}")
    for run, user in (("r1", "one@example.com"), ("r2", "other@example.com")):
        t.send("start", run, labels={"user": user})
    assert (t.view("r1")["task"], t.view("r2")["task"]) == ("job", None)


def test_a_wait_reaches_an_owner_whose_name_is_an_address(timeline):
    t = timeline(more='  one@example.com: [{webhook: "http://127.0.0.1:9/one"}]\n#')
    t.send("wait", reason="a review", owner="one@example.com")
    assert [notice["owner"] for notice in t.notices()] == ["one@example.com"]


def test_a_word_from_the_environment_does_not_rename_a_run(timeline, monkeypatch):
    monkeypatch.setenv("STAGE", "production")
    t = timeline('env: {STAGE: "${STAGE}"}')
    t.send("heartbeat", "production-1")
    assert t.view("production-1")["run"] == "production-1"
