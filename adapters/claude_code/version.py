"""Old versions of Claude Code run no hook at all, not even the user's own, if the settings name an unknown event."""

import contextlib
import re
import subprocess
from collections.abc import Sequence

_TOLERANT = (2, 1, 101)  # from here on, an unknown event is skipped
_KNOWN_FROM = {
    "PermissionRequest": (2, 0, 45),
    "PostToolUseFailure": (2, 1, 78),  # or earlier
    "StopFailure": (2, 1, 78),
    "PostToolBatch": _TOLERANT,
    "Interrupt": _TOLERANT,
}


def unknown_events(command: Sequence[str]) -> list[str]:
    """Those of watchd's that the installed version cannot take. One that does not answer is taken to be recent."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        asked = subprocess.run([*command, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
        if found := re.search(rb"(\d+)\.(\d+)\.(\d+) \(Claude Code\)", asked.stdout):
            return [name for name, first in _KNOWN_FROM.items() if tuple(map(int, found.groups())) < first]
    return []
