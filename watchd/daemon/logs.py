"""Log lines go to standard error: readable on a terminal, JSON anywhere else."""

import contextlib
import io
import logging
import os
import sys
from typing import TextIO, cast

import structlog
from structlog.typing import EventDict

from watchd.privacy.scrub import scrub

_LONGEST = 20_000  # room for a traceback


def _scrubbed(_: object, __: str, line: EventDict) -> EventDict:
    """For the text that nobody chose to log: a traceback, a library's message, a file's name."""
    return {key: scrub(value, limit=_LONGEST) if isinstance(value, str) else value for key, value in line.items()}


class _Stderr(io.TextIOBase):
    """Drops what cannot be written: a full disk or a closed pipe must not stop the work that is being logged."""

    def write(self, text: str) -> int:
        data = text.encode(errors="backslashreplace")
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(sys.stderr.fileno(), data) :]
        return len(text)


def configure_logging() -> None:
    stream = cast(TextIO, _Stderr())
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        _scrubbed,
    ]
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(processors=[*shared, render], logger_factory=structlog.WriteLoggerFactory(stream))
    handler = logging.StreamHandler(stream)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=shared))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("apprise").disabled = True  # its lines can hold a channel's address
