"""How a session was started, so that a resume has the same permissions. `claude --resume` forgets them."""

import json
from collections.abc import Mapping, Sequence

from watchd.adapter.toolkit import mask

_ONE = {"--permission-mode", "--model", "--fallback-model", "--effort", "--agent", "--max-turns", "--max-budget-usd"}
_ONE |= {"--settings", "--setting-sources", "--plugin-dir", "--system-prompt-file", "--append-system-prompt-file"}
_MANY = {"--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools", "--tools"}
_MANY |= {"--add-dir", "--mcp-config"}
_SWITCHES = {"--dangerously-skip-permissions", "--strict-mcp-config", "--bare", "--safe-mode"}
_DROPPED_ONE = {"--output-format", "--input-format", "--session-id", "--name", "--resume", "-r", "-n"}
_DROPPED = {"-p", "--print", "--verbose", "--continue", "-c", "--fork-session", "--include-partial-messages"}
_BUDGET = "--max-budget-usd"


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
            kept += [flag] * (flag in _ONE | _MANY | _SWITCHES)
        elif flag in _MANY or (flag in _ONE and not values):
            if word.lstrip().startswith("{") or mask(word) != word:
                return None
            kept.append(word)
            values += 1
    return kept


def resume_arguments(
    session: str, route: Mapping[str, str], text: str, budget: float, spent: float
) -> list[str] | None:
    if "flags" not in route:
        return None
    flags: list[str] = json.loads(route["flags"])
    while _BUDGET in flags[:-1]:
        index = flags.index(_BUDGET)
        budget = min(budget, float(flags[index + 1]) - spent)
        del flags[index : index + 2]
    return ["-p", text, f"--resume={session}", _BUDGET, f"{budget:.4f}", *flags] if budget >= 0.0001 else None
