"""Log lines go to standard error: readable on a terminal, JSON anywhere else."""

import logging
import sys

import structlog
from structlog.typing import EventDict

from watchd.core.scrub import scrub

_LONGEST = 20_000  # room for a traceback


def _scrubbed(_: object, __: str, line: EventDict) -> EventDict:
    """For the text that nobody chose to log: a traceback, a library's message, a file's name."""
    return {key: scrub(value, limit=_LONGEST) if isinstance(value, str) else value for key, value in line.items()}


def configure_logging() -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        _scrubbed,
    ]
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(processors=[*shared, render], logger_factory=structlog.WriteLoggerFactory(sys.stderr))
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=shared))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("apprise").disabled = True  # its lines can hold a channel's address
