"""What Codex's command line says of a run. A resume needs its flags, as it would take its sandbox from the config."""

import re
from collections.abc import Sequence
from itertools import pairwise

from watchd.adapter.flags import Flags, refusal, words_of
from watchd.adapter.installation import is_ours

RUN_HOOKS = "--config=hooks="  # begins the flag that `watchd run` adds
_WITH_VALUE = (
    "-c --config --enable --disable -m --model --local-provider -p --profile -s --sandbox --add-dir"
    " --output-schema -o --output-last-message"
)
_DROPPED_WITH_VALUE = "-C --cd --color -i --image --thread-source"  # the session remembers its directory
_FLAGS = Flags(
    with_value=_WITH_VALUE,
    switches="--oss --full-auto --approve-for-me --dangerously-bypass-approvals-and-sandbox --yolo --trust"
    " --dangerously-bypass-hook-trust --skip-git-repo-check --strict-config --ignore-user-config --ignore-rules",
    dropped=f"{_DROPPED_WITH_VALUE} --json --experimental-json --last --all",
)
_TAKE_A_VALUE = {*_WITH_VALUE.split(), *_DROPPED_WITH_VALUE.split(), "-a", "--ask-for-approval"}
# Any other key of the config may hold instructions or a secret.
_PLAIN_SETTING = re.compile(r"(model(_provider|_reasoning_\w+)?|approvals?_\w+|sandbox_[\w.]+|web_search)\s*=")


def is_headless(arguments: Sequence[str]) -> bool:
    return _subcommand(arguments) in ("exec", "e", "review")


def has_a_window(arguments: Sequence[str]) -> bool:
    """A word that names no subcommand is a prompt."""
    first = _subcommand(arguments)
    return first in (None, "resume", "fork") or not re.fullmatch(r"[a-z-]+", first or "")


def is_shared(arguments: Sequence[str]) -> bool:
    """Whether the process is a server that holds the sessions of several windows or clients."""
    return not is_headless(arguments) and any(re.fullmatch(r"\w+-server|remote-control", it) for it in arguments)


def resume_route(arguments: Sequence[str]) -> dict[str, str]:
    arguments = [it for it in arguments if not (it.startswith(RUN_HOOKS) and is_ours(it))]  # its script will be gone
    if any(flag in ("-c", "--config") and not _PLAIN_SETTING.match(it) for flag, it in pairwise(words_of(arguments))):
        return refusal("a setting given with -c may be private, so watchd did not keep it")
    return _FLAGS.route(arguments)


def _subcommand(arguments: Sequence[str]) -> str | None:
    pairs = pairwise(["", *words_of(arguments)])
    return next((word for before, word in pairs if not word.startswith("-") and before not in _TAKE_A_VALUE), None)
