"""How a session was started: with which flags, and whether by `watchd run`.

A resume needs the flags to have the same permissions, and `claude --resume` forgets them.
A session that `watchd run` started reports to that command's run, and has none of its own.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from watchd.adapter import Event, toolkit

from .records import ANY_WAIT, BACKGROUND, PRINT_MODE, PROMPT

_ONE = {"--permission-mode", "--model", "--fallback-model", "--effort", "--agent", "--max-turns", "--max-budget-usd"}
_ONE |= {"--settings", "--setting-sources", "--plugin-dir", "--system-prompt-file", "--append-system-prompt-file"}
_MANY = {"--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools", "--tools"}
_MANY |= {"--add-dir", "--mcp-config"}
_SWITCHES = {"--dangerously-skip-permissions", "--strict-mcp-config", "--bare", "--safe-mode"}
_DROPPED_ONE = {"--output-format", "--input-format", "--session-id", "--name", "--resume", "-r", "-n"}
_DROPPED_ONE |= {"--worktree", "-w"}  # the session remembers its worktree
_DROPPED = {"-p", "--print", "--verbose", "--continue", "-c", "--fork-session", "--include-partial-messages"}
_BUDGET = "--max-budget-usd"
_REPLAY = "replay"  # not "flags", under which release 0.1.0 also stored those of Agent SDK programs
VARIABLE = "WATCHD_CLAUDE_RUN"
_WHOLE, _PART = "whole:", "part:"


def replayable_flags(arguments: Sequence[str]) -> list[str] | None:
    """None if a flag is unknown or holds private text. It may be a restriction, so it cannot just be left out."""
    kept: list[str] = []
    flag, values = "", 0
    words = (word for each in arguments for word in (each.split("=", 1) if each.startswith("--") else [each]))
    for word in words:
        if word == "--":
            break
        if word.startswith("-"):
            flag, values = word, 0
            if flag not in _ONE | _MANY | _SWITCHES | _DROPPED_ONE | _DROPPED:
                return None
            if flag in _ONE | _MANY | _SWITCHES:
                kept.append(flag)
        elif flag == "--input-format" and not values:
            if word != "text":  # the program that feeds it may also guard its tools
                return None
            values += 1
        elif flag in _MANY or (flag in _ONE and not values):
            if word.lstrip().startswith("{") or toolkit.mask(word) != word:
                return None
            kept.append(word)
            values += 1
    return kept


def resume_route(entrypoint: str | None, arguments: Sequence[str] | None = None) -> dict[str, str]:
    """Only `claude -p` has all its restrictions on its command line. An Agent SDK program keeps some to itself.

    A refusal is stored too, so that it replaces the flags of the session's earlier process.
    """
    flags = replayable_flags(arguments) if entrypoint == PRINT_MODE and arguments is not None else None
    return {_REPLAY: json.dumps(flags)}


def resume_arguments(
    session: str, route: Mapping[str, str], text: str, budget: float, spent: float
) -> list[str] | None:
    flags: list[str] | None = json.loads(route.get(_REPLAY, "null"))
    if flags is None:
        return None
    while _BUDGET in flags[:-1]:
        index = flags.index(_BUDGET)
        budget = min(budget, float(flags[index + 1]) - spent)
        del flags[index : index + 2]
    return ["-p", text, f"--resume={session}", _BUDGET, f"{budget:.4f}", *flags] if budget >= 0.0001 else None


def wrapping(run: str, environ: Mapping[str, str]) -> str:
    """If a script starts Claude Code, the script may have more to do, so only its exit claims success."""
    return (_WHOLE if environ.get("WATCHD_COMMAND") == "claude" else _PART) + run


def run_of(session: str, wrapped: str | None) -> str:
    return (wrapped and wrapped.partition(":")[2]) or session


def rewrap(events: Iterable[Event], wrappings: Mapping[str, str]) -> list[Event]:
    """`wrappings` has the variable's value for each session that has it."""
    kept = []
    for event in events:
        wrapped = wrappings.get(event.run)
        part = bool(wrapped and wrapped.startswith(_PART))
        run = run_of(event.run, wrapped)
        if wrapped and event.kind == "exit":
            over = [ANY_WAIT] if part else [PROMPT, BACKGROUND]  # a usage limit stands, unless a script goes on
            kept += [Event(run=run, kind="resume", at=event.at, key=key) for key in over]
        elif not (part and event.kind in ("turn", "claim", "end", "idle")):
            kept.append(replace(event, run=run, interactive=event.interactive and not part) if wrapped else event)
    return kept
