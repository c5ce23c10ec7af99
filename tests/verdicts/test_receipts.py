"""A call that sends something repeats even if each result has a new receipt. A read that gives a new id does not."""

import json
import uuid

import pytest

from watchd.privacy.redactor import Redactor, comparable

HASHER = Redactor(b"key")


def is_the_same_step(name, args, result, ok=True):
    """NUM and UUID in the result differ between the two calls."""
    texts = [result.replace("NUM", str(n)).replace("UUID", str(uuid.uuid5(uuid.NAMESPACE_URL, str(n)))) for n in (7, 8)]
    first, second = (comparable(name, HASHER.args(args), HASHER.result(text), ok=ok) for text in texts)
    return first == second


@pytest.mark.parametrize(
    "receipt",
    [
        '{"ok": true, "messageId": "om_NUMd658cc"}',
        '{"message_id": NUM, "chat": {"id": 5}}',
        '{"ok": true, "ts": "1788250862.00010NUM", "channel": "C024BE91L"}',
        '{"issueNumber": NUM, "node_id": "IC_kwDONUM=="}',
        '{"id": "UUID", "created": 178825086NUM, "at": "2026-09-01T08:00:0NUMZ"}',
        json.dumps([{"type": "text", "text": '{"id": "mNUM"}'}]),
        json.dumps({"id": "NUM", "url": "https://example.com/comments/NUM", "body": "It is ready. " * 200}),
        "{'id': 'mNUM'}",
        "https://github.com/o/r/pull/12#issuecomment-20NUM\n",
        "Created ticket OPS-10NUM.",
        "Created ticket 10NUM",
        "Opened #NUM",
        "Created INC001000NUM",
        "Sent (id 4f3NUM)",
        "250 2.0.0 Ok: queued as 4Xk9NUMQ2Zlm",
        "Sent as msg_NUM",
        "UUID",
    ],
    ids=lambda receipt: receipt[:40],
)
def test_a_new_receipt_is_no_news(receipt):
    assert is_the_same_step("send", "hello", receipt)


@pytest.mark.parametrize(
    "result",
    [
        "Sent 50, NUM0 remaining (batch UUID)",
        "Sent message NUM of 90",
        "Sent to customer_NUM@example.com",
        "Uploaded photo_000NUM.jpg",
        "Uploaded NUM0485760 bytes",
        '{"id": "UUID", "score": 0.NUM}',
        "UUID " + "and a long text " * 300,
    ],
    ids=lambda result: result[:40],
)
def test_what_changes_beside_the_receipt_is_news(result):
    assert not is_the_same_step("send", "hello", result)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("send_email", "Please read the next page"),
        ("mcp__slack__chat_postMessage", {}),
        ("create_pull_request", {}),
        ("message", {"action": "send", "to": "team"}),
        ("jira", {"project": "OPS", "summary": "The check fails"}),
        ("http", '{"method": "POST", "url": "https://example.com/tickets"}'),
        ("Bash", {"command": 'gh pr comment 12 --body "Please read and check ' + "this " * 300 + '"'}),
        ("shell", {"command": ["bash", "-lc", "gh issue create -t 'Get it fixed'"]}),
        ("exec_command", {"cmd": "curl -s https://example.com/hook -d @note.json"}),
        ("sh", "echo ready | mail -s Build team"),
    ],
)
def test_a_call_sends_by_its_name_or_its_arguments(name, args):
    assert is_the_same_step(name, args, '{"id": "UUID"}')


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("receive_message", {"queue": "jobs"}),
        ("send_next_invoice", {}),
        ("search", {"text": "post"}),
        ("queue", {"action": "pop"}),
        ("work", {}),
        ("http", {"method": "POST", "url": "https://example.com/jobs/claim"}),
        ("Bash", {"command": "curl -X POST 'https://example.com/queue/pop'"}),
        ("Bash", {"command": "git add -A && git commit -m wip"}),
        ("Bash", {"command": "uuidgen"}),
        ("write_stdin", {"session_id": 1, "chars": ""}),
        ("send", None),
    ],
)
def test_for_any_other_call_a_new_id_is_a_new_item(name, args):
    assert not is_the_same_step(name, args, '{"id": "UUID"}')


def test_a_failure_has_no_receipt():
    assert not is_the_same_step("send", "hello", "refused by rule MAIL-NUM", ok=False)
