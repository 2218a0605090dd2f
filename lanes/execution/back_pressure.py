"""Keeps a lane from starting jobs while the writer is far behind it."""

from typing import Protocol

from lanes.queue.finished_attempt import FinishedAttempt

# Past any of these, a lane starts nothing until the writer has caught up.
_UNWRITTEN_JOBS = 5000
_UNWRITTEN_BYTES = 32 * 2**20
_UNWRITTEN_SECONDS = 2.0


class Writer(Protocol):
    sessions: int

    def submit(self, attempts: list[FinishedAttempt]) -> None: ...


class BackPressure:
    def __init__(self, write_sessions: int) -> None:
        self.on = False
        self._most_seconds = _UNWRITTEN_SECONDS * write_sessions
        self._jobs = self._bytes = 0
        self._seconds = 0.0

    def count(self, attempts: list[FinishedAttempt], sign: int) -> None:
        """With 1 when the writer has taken them, and with -1 when it is done with them."""
        self._jobs += sign * len(attempts)
        self._bytes += sign * sum([attempt.write_bytes + len(attempt.job.args) for attempt in attempts])
        self._seconds += sign * sum([attempt.write_estimate for attempt in attempts])
        self.on = (
            self._jobs > _UNWRITTEN_JOBS
            or self._bytes > _UNWRITTEN_BYTES
            or self._seconds > self._most_seconds
        )
