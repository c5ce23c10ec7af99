"""What Gemini's command line says of a run. A resume needs its flags, as it would take its approval mode anew."""

from collections.abc import Sequence
from pathlib import Path

from watchd.adapter.flags import Flags, words_of

FLAGS = Flags(
    with_value="-m --model --approval-mode --policy --admin-policy --allowed-mcp-server-names --allowed-tools"
    " -e --extensions --include-directories",
    switches="-y --yolo -s --sandbox --skip-trust",
    dropped="-p --prompt -o --output-format -r --resume --session-id --session-file -d --debug --screen-reader"
    " --raw-output --accept-raw-output-risk",
)


def is_interactive(arguments: Sequence[str], pid: int | None) -> bool:
    words = set(words_of(arguments))
    if words & {"-i", "--prompt-interactive", "--acp", "--experimental-acp"}:
        return True
    return not words & {"-p", "--prompt"} and _may_have_a_terminal(pid)


def _may_have_a_terminal(pid: int | None) -> bool:
    """Gemini is headless also when its input or output is redirected."""
    try:
        streams = [str(Path(f"/proc/{pid}/fd/{number}").readlink()) for number in (0, 1)]
    except OSError:
        return True
    return all(stream.startswith(("/dev/pts/", "/dev/tty")) for stream in streams)
