"""Prints each log record once, and keeps secrets from every handler, however the app sets `logging` up.

`dictConfig`, `fileConfig` and `basicConfig` replace handlers and disable loggers, and a job may call them at any time.
Nothing that is attached to a logger lasts through that, so this wraps methods of the classes instead.
"""

import logging
import os
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from lanes.model.redaction import redact

# These exist before the app is imported, so `disable_existing_loggers` would silence them unasked.
_NEVER_DISABLED = ("lanes.", "asyncio.", "py.warnings.")
STDOUT, STDERR = 1, 2
# What such a handler writes to standard output stays there, and is not taken for a job's print.
in_app_handler = ContextVar("in_app_handler", default=False)
_console: logging.Handler = logging.NullHandler()


def print_through(console: logging.Handler) -> None:
    """`console` prints what reaches the root logger, and what the app's handlers would print on the console."""
    global _console
    _console = console
    logging.lastResort = logging.NullHandler()
    _wrap_logging()


@cache
def _wrap_logging() -> None:
    call_handlers, emit, format_record = (
        logging.Logger.callHandlers,
        logging.StreamHandler.emit,
        logging.Handler.format,
    )

    def print_and_call_handlers(logger: logging.Logger, record: logging.LogRecord) -> None:
        _hide_secrets(record)
        # A record below the root's level comes from a logger that was given a lower one of its own.
        if _reaches_root(logger) and not logging.root.level <= record.levelno < _console.level:
            _print_once(record)
        call_handlers(logger, record)

    def emit_or_print(handler: "logging.StreamHandler[Any]", record: logging.LogRecord) -> None:
        if _is_console(handler):
            _print_once(record)
            return
        outside = in_app_handler.set(True)
        try:
            emit(handler, record)
        finally:
            in_app_handler.reset(outside)

    def format_redacted(handler: logging.Handler, record: logging.LogRecord) -> str:
        text = format_record(handler, record)
        return redact(text) if isinstance(text, str) else text

    for owner, name, replacement in (
        (logging.Logger, "callHandlers", print_and_call_handlers),
        (logging.Logger, "disabled", property(_is_disabled, _set_disabled)),
        (logging.StreamHandler, "emit", emit_or_print),
        (logging.Handler, "format", format_redacted),
    ):
        setattr(owner, name, replacement)


def _is_disabled(logger: logging.Logger) -> bool:
    return vars(logger).get("disabled", False) and not f"{logger.name}.".startswith(_NEVER_DISABLED)


def _set_disabled(logger: logging.Logger, disabled: bool) -> None:
    vars(logger)["disabled"] = disabled


def _hide_secrets(record: logging.LogRecord) -> None:
    """For handlers that send a record on without formatting it. One with no secret stays as it is."""
    with suppress(Exception):  # arguments that do not fit the message are for the handlers to report
        message = record.getMessage()
        # A dict is structured logging, whose formatter needs it whole.
        if not isinstance(record.msg, dict) and (hidden := redact(message)) != message:
            record.msg, record.args = hidden, ()
        if record.exc_info:
            record.exc_text = redact(record.exc_text or logging.Formatter().formatException(record.exc_info))


def _reaches_root(logger: logging.Logger) -> bool:
    while logger.propagate and logger.parent:
        logger = logger.parent
    return logger is logging.root


def _is_console(handler: "logging.StreamHandler[Any]") -> bool:
    """Whether it writes to where standard error goes, or is the root logger's handler for standard output."""
    try:
        descriptor = handler.stream.fileno()
        return os.path.sameopenfile(descriptor, STDERR) or (
            descriptor == STDOUT and handler in logging.root.handlers
        )
    except (AttributeError, OSError, TypeError, ValueError):
        return False


def _print_once(record: logging.LogRecord) -> None:
    """The mark goes along with the copy that a QueueHandler makes."""
    if not vars(record).get("_lanes_printed"):
        vars(record)["_lanes_printed"] = True
        _console.handle(record)
