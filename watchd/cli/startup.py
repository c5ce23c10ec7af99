"""Makes the commands that keep running start sooner and stay smaller. It must come before their imports."""

import gc
import importlib
import sys
from typing import Any

# structlog imports these if they are installed, for features that watchd does not use: 8 MB and a tenth of a second.
_UNUSED_BY_STRUCTLOG = ("rich", "greenlet")


def prepare() -> None:
    # By default the collector walks every module again and again, for a tenth of the cost of a start or of ingest.
    # The middle generation stays small, as all threads wait for it. The oldest gathers garbage from pages and reloads.
    gc.set_threshold(30_000, 1, 4)
    modules: dict[str, Any] = sys.modules  # importing a name whose entry is None fails
    modules.setdefault("httpx._main", None)  # its command line, which imports rich
    hidden = [name for name in _UNUSED_BY_STRUCTLOG if name not in modules]
    modules.update(dict.fromkeys(hidden))
    try:
        importlib.import_module("structlog")
    finally:
        for name in hidden:  # an adapter from another package may need them
            del modules[name]
