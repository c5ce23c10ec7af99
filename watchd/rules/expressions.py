"""The CEL library, without its interactive prompt, which it would take a fifth of a second and 15 MB to import."""

import sys
from types import ModuleType

sys.modules.setdefault("cel.cli", ModuleType("cel.cli"))

import cel as cel  # noqa: E402
