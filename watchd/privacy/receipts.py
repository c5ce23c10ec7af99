"""Tells a call that sends or creates something, and the receipt in its result, while their text is still at hand.

A new id in the result of such a call only shows that it was done again. In the result of a read it is a new item.
So a call counts as sending only if its words say so, and none of them says that it reads.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

_SENDING = re.compile(
    r"send(?:mail|message)?|post|reply|notify|publish|broadcast|tweet|comment|create|add|insert|append|write|upload"
    r"|submit|enqueue|schedule|dispatch|trigger|deploy|invite|book|charge|pay|refund|transfer|place"
)
# The last few work on something new each time, although their arguments do not show it.
_READING = re.compile(
    r"get|list|read|fetch|search|find|query|view|show|status|check|poll|wait|watch|tail|cat|ls|grep"
    r"|next|pop|dequeue|receive|consume|claim|pull|commit|stdin"
)
_ACTION_KEYS = ("action", "operation", "method", "command", "cmd", "url")
_MESSAGE_KEYS = ("text", "body", "message", "msg", "comment", "content", "subject", "title", "summary")
_ALL_KEYS = frozenset((*_ACTION_KEYS, *_MESSAGE_KEYS))
_WORD = re.compile(r"[Pp]ull[_ -]?[Rr]equest|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_QUOTED = re.compile(r"""'[^']*'?|"[^"]*"?|<<.*""", re.DOTALL)
_POSTS_DATA = re.compile(r"\bcurl\b.* (?:-d|-F|-XPOST|--data|--json|--form)\b|(?:^|\| ?)mailx? ", re.DOTALL)
_COMMAND_LENGTH = 1000

# A longer result is content. An API answers with the whole object that it made, so JSON with an id may be longer.
_TEXT_LENGTH, _OBJECT_LENGTH = 1000, 8000
_ID_FIELD = re.compile(r'[iI][dD]\\*+":')
_RECEIPT = re.compile(
    r"""
    \#\d+ | (?<![a-zA-Z\d]) (?= [a-zA-Z_-]*+ (?: \W{0,6}+ [a-zA-Z]*+ \d | \\*+["']?[:=] ) )  # only for speed
    (?:
        https?://[^\s"\\]+
      # Whatever a field for an id holds
      | (?: [a-z]{1,30}I[dD]s? | (?i:(?:message|i|s|uu|gu)?ids?|key|ref|token|etag) )
        \\*["']?[:=] [\s\\"'\[]*+ [\w+/=.@<>-]+
      # A number after a word that names one, but not "message 3 of 9"
      | (?: [a-z]{1,30}(?:Number|No) | (?i:id|no|number|ts|seq|ref|reference|receipt|confirmation
          |ticket|issue|pr|request|message|comment|order|invoice|job|case) )
        \W{1,6} [a-zA-Z]*+ \d[\w.]*+ (?! \s*(?:of|/)\s*\d)
      # What looks like an id, a date or a Unix time wherever it stands, unless it names a file or an address
      | (?<![_-]) (?: \d{9,} | [a-zA-Z]++[_-]\d | (?=[\w-]{8}) (?!\d++[^\w-]|\d++$) [a-zA-Z_-]*+\d )
        [\w-]*+ (?:\.\d+)?+ (?![.@][a-zA-Z])
    )""",
    re.VERBOSE,
)


def without_receipt(result: str) -> str:
    """Without its URLs, ids, ticket numbers and dates. Counts and amounts stay."""
    short = len(result) <= _TEXT_LENGTH or (len(result) <= _OBJECT_LENGTH and _ID_FIELD.search(result))
    return _RECEIPT.sub("#", result) if short else result


def asks_to_send(args: object) -> bool:
    """Whether the arguments name such an action, or hold a message to deliver."""
    if isinstance(args, dict) and _ALL_KEYS.isdisjoint(args):
        return False
    if isinstance(args, str) and args.startswith("{"):
        with suppress(ValueError):
            args = json.loads(args)
    if not isinstance(args, Mapping):
        return bool(_command_sends(args))
    verdicts = [_command_sends(args[key]) for key in _ACTION_KEYS if key in args]
    return False not in verdicts and (True in verdicts or any(map(args.get, _MESSAGE_KEYS)))


def _command_sends(command: object) -> bool | None:
    if isinstance(command, list):
        command = " ".join(each for each in command if isinstance(each, str))
    if not isinstance(command, str):
        return None
    # Quoted words are a message, but a quoted URL or path is part of the command.
    command = _QUOTED.sub(lambda quoted: "" if " " in quoted[0] else quoted[0], command[:_COMMAND_LENGTH])
    return _words_send(f"post {command}" if _POSTS_DATA.search(command) else command)


def _words_send(text: str) -> bool | None:
    """None if they say neither."""
    words = {word.lower() for word in _WORD.findall(text)}
    if any(map(_READING.fullmatch, words)):
        return False
    return True if any(map(_SENDING.fullmatch, words)) else None


@lru_cache(1024)
def sends(tool: str, asked_to: bool) -> bool:
    """The tool's name decides. One such as `shell` or `http` leaves it to the arguments."""
    by_name = _words_send(tool)
    return asked_to if by_name is None else by_name
