"""A tool's result as the model is given it. Hooks and session files hold the same text."""

import re

_VARYING = re.compile(r"^(Process Group PGID|Background PIDs): .*\n?|\s*<hook_context>.*", re.MULTILINE)
# After the command's own output, which may hold the same words.
_FAILED = re.compile(r"^Exit Code: -?[1-9]\d*\n((Signal|Background PIDs): .*\n)*Process Group PGID", re.MULTILINE)
_CANCELLED = re.compile(r"(<untrusted_context>\n)?Command was cancelled by user")


def steady(result: object) -> object:
    return _VARYING.sub("", result) if isinstance(result, str) else result


def has_failed(result: object) -> bool:
    """A command that fails is a tool call that succeeds."""
    return isinstance(result, str) and bool(_FAILED.search(result))


def was_cancelled(result: object) -> bool:
    return isinstance(result, str) and bool(_CANCELLED.match(result))
