"""Logs an outage once, with its cause, however many connections meet it, and then logs its end."""

import contextvars
import logging
import re
import threading
from time import monotonic

from lanes.db.errors import ConnectionDropped
from lanes.model.errors import DatabaseUnavailable
from lanes.model.units import format_seconds

log = logging.getLogger("lanes.database")

# Some calls succeed in a partial outage. It is over when none has failed for longer than any waits to try again.
_QUIET_SECONDS = 2.0
_REMINDER_SECONDS = 300.0


class OutageLog:
    """The heartbeat's thread uses it too."""

    def __init__(self) -> None:
        self._causes: set[str] = set()
        self._began = self._last_failure = self._last_line = 0.0
        self._lock = threading.Lock()

    def note_failure(self, error: DatabaseUnavailable) -> None:
        cause = re.sub(r'"[^"]*"|\d+', "", str(error))  # a full disk names another file each time
        with self._lock:
            now = self._last_failure = monotonic()
            # Connections that break in an outage are no news.
            known = cause in self._causes or isinstance(error, ConnectionDropped)
            if not self._causes:
                self._began, lasted = now, "A database outage has begun"
            elif known and now - self._last_line < _REMINDER_SECONDS:
                return
            else:
                lasted = f"The outage has lasted {format_seconds(now - self._began)}"
            self._causes.add(cause)
            self._last_line = now
        _log_for_node(logging.WARNING, f"{lasted}. {error}")

    def note_success(self) -> None:
        if not self._causes:
            return
        with self._lock:
            if not self._causes or monotonic() - self._last_failure < _QUIET_SECONDS:
                return
            self._causes.clear()
        lasted = format_seconds(self._last_failure - self._began)
        _log_for_node(logging.INFO, f"The database is back, after {lasted}.")


def _log_for_node(level: int, text: str) -> None:
    """The line is not about the job that happened to make the call."""
    contextvars.Context().run(log.log, level, "%s", text)


outage_log = OutageLog()
