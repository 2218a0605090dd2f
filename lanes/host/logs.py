"""Log lines that name their job, as text or JSON, with secrets taken out."""

import json
import logging
import os
import re
import sys
from contextvars import ContextVar
from datetime import datetime

from lanes.config.file import LogConfig
from lanes.host import log_routing
from lanes.model.context import Context
from lanes.model.redaction import hide_secrets_in, redact

current_job: ContextVar[Context | None] = ContextVar("current_job", default=None)

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def set_up_logging(config: LogConfig, node: str) -> None:
    """It holds whatever the app does to `logging`, before or after."""
    hide_secrets_in(sys.stdout)
    hide_secrets_in(sys.stderr)
    console = _Console(config.level.upper())
    console.setFormatter(_Formatter(config.format == "json", node))
    log_routing.print_through(console)
    root, own = logging.getLogger(), logging.getLogger("lanes")
    root.setLevel(min(root.level, console.level))
    own.setLevel(own.level or console.level)
    logging.captureWarnings(True)


class _Console(logging.Handler):
    """It writes to the descriptor, since an app may replace `sys.stderr`, even with something that logs."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            assert self.formatter
            unwritten = f"{self.formatter.format(record)}\n".encode(errors="backslashreplace")
            while unwritten:
                unwritten = unwritten[os.write(log_routing.STDERR, unwritten) :]
        except Exception:
            self.handleError(record)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, node: str) -> None:
        super().__init__()
        self._as_json = as_json
        self._node = node

    def format(self, record: logging.LogRecord) -> str:
        job: Context | None = getattr(record, "lanes_job", None) or current_job.get()
        moment = datetime.fromtimestamp(record.created).astimezone()
        message = redact(super().format(record))
        if self._as_json:
            line: dict[str, object] = {
                "time": moment.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "node": self._node,
                "message": message,
            }
            if job:
                line |= {"job": job.job_id, "task": job.task, "key": redact(job.key), "attempt": job.attempt}
            return json.dumps(line)
        about = f"[{job.task} {redact(job.key)!r} attempt {job.attempt}] " if job else ""
        # Further lines are indented, so that a job's text cannot pass for a log line of its own.
        text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], message).replace("\n", "\n    ")
        return f"{moment:%Y-%m-%d %H:%M:%S} {record.levelname:<7} {about}{text}"
