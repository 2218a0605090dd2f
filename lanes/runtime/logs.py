"""Log lines that name their job, as text or JSON, with secrets taken out."""

import json
import logging
import re
import sys
from contextvars import ContextVar
from datetime import datetime

from lanes.model.config import LogConfig
from lanes.model.context import Context
from lanes.model.redaction import redact

current_job: ContextVar[Context | None] = ContextVar("current_job", default=None)

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def set_up_logging(config: LogConfig, node: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(config.format == "json", node))
    root = logging.getLogger()
    # A console handler from the app's own basicConfig would print each line again, with its secrets.
    root.handlers = [handler, *(other for other in root.handlers if type(other) is not logging.StreamHandler)]
    root.setLevel(config.level.upper())
    logging.captureWarnings(True)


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
