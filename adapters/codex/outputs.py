"""The output of a tool call, in each form that a release of Codex has written."""

import json
import re
from typing import Any, NamedTuple

from watchd.adapter import jsonlines

_TIMING = re.compile(r"^(Chunk ID|Wall time)\b.*\n?", re.MULTILINE)
_FAILED = re.compile(r"^(Script failed|aborted by user|(Exit code:|Process exited with code) -?[1-9])", re.MULTILINE)
_RUNNING = re.compile(r"^(Process|Script) running with", re.MULTILINE)


class Output(NamedTuple):
    text: str
    ok: bool
    running: bool = False  # the command goes on


def without_timing(text: str) -> str:
    head, mark, rest = text.partition("Output:\n")
    return _TIMING.sub("", head) + mark + rest if mark else text


def read_output(output: Any) -> Output:
    if isinstance(output, dict):
        output = output.get("content") or json.dumps(output)
    text = output if isinstance(output, str) else "".join(part.get("text", "") for part in output)
    if text.startswith('{"output":'):
        try:
            wrapped = jsonlines.loads(text)
            return Output(str(wrapped["output"]), not wrapped["metadata"]["exit_code"])
        except jsonlines.MALFORMED:
            pass  # another tool's own JSON
    head = text.partition("Output:\n")[0]
    return Output(without_timing(text), not _FAILED.search(head), bool(_RUNNING.search(head)))
