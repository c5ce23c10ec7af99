"""How a session was started. A resume needs its flags for the same permissions, and `claude --resume` forgets them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from watchd.adapter.flags import Flags, refusal, stored_flags, words_of

from .records import PRINT_MODE

PLUGIN = "/claude_code/watchd"  # in the folder of a `watchd run`, which goes when the run ends
_RUN_FLAGS = ("--plugin-dir=", "--settings=")
_BUDGET = "--max-budget-usd"
_FLAGS = Flags(
    with_value="--permission-mode --model --fallback-model --effort --agent --max-turns --max-budget-usd --settings"
    " --setting-sources --plugin-dir --system-prompt-file --append-system-prompt-file",
    with_values="--allowedTools --allowed-tools --disallowedTools --disallowed-tools --tools --add-dir --mcp-config",
    switches="--dangerously-skip-permissions --strict-mcp-config --bare --safe-mode",
    # The session remembers its worktree.
    dropped="--output-format --input-format --session-id --name --resume -r -n --worktree -w -p --print --verbose"
    " --continue -c --fork-session --include-partial-messages",
)


def arguments_in(command: list[str]) -> list[str] | None:
    """None if the command line is gone: its process is leaving, or has written its title over it."""
    return command[1:] if any(command[1:]) else None


def resume_route(entrypoint: str | None, arguments: Sequence[str] | None = None) -> dict[str, str]:
    """Only `claude -p` has all its restrictions on its command line. A program that drives it may guard its tools."""
    fed = any(flag == "--input-format" and value != "text" for flag, value in pairwise(words_of(arguments or [])))
    if entrypoint != PRINT_MODE or fed:
        return refusal("only a plain `claude -p` run can be")
    if arguments is None:
        return refusal("its command line could not be read")
    return _FLAGS.route([it for it in arguments if not (it.startswith(_RUN_FLAGS) and PLUGIN in it)])


def resume_arguments(
    session: str, route: Mapping[str, str], text: str, budget: float, spent: float
) -> list[str] | None:
    flags = stored_flags(route)
    if flags is None:
        return None
    while _BUDGET in flags[:-1]:
        index = flags.index(_BUDGET)
        budget = min(budget, float(flags[index + 1]) - spent)
        del flags[index : index + 2]
    return ["-p", text, f"--resume={session}", _BUDGET, f"{budget:.4f}", *flags] if budget >= 0.0001 else None
