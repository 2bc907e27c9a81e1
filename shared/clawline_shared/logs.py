"""Structured logs on stderr. A line is an event name with the ids that are in scope.

structlog is imported on first use, because a short command seldom logs and must start fast.
"""

import logging
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger, Processor


def log() -> "FilteringBoundLogger":
    import structlog

    if not structlog.is_configured():
        configure_logging("warning")
    logger: FilteringBoundLogger = structlog.get_logger()
    return logger


def configure_logging(level: str, stream: TextIO | None = None) -> None:
    """Log readable lines to a terminal, and JSON lines to anything else."""
    import structlog

    stream = stream or sys.stderr
    render: list[Processor] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if stream.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(stream),
    )
    logging.basicConfig(stream=stream, level=logging.WARNING)
