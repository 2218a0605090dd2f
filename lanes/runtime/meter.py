"""The time accounts of one attempt that runs in the supervisor."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic


class Meter:
    """Keeps queuing for a permit or a core apart from waiting for an answer.

    A job may have several calls under way. It is stalled while some are queuing and none is being served.
    """

    __slots__ = ("_queuing", "_served", "_since", "_stalled", "compute", "met_outage", "suspended")

    def __init__(self) -> None:
        self.compute = 0.0
        # Its `ctx.db` connection broke.
        self.met_outage = False
        # It has given way to the event loop.
        self.suspended = False
        self._stalled = 0.0
        self._since: float | None = None
        self._queuing = 0
        self._served = 0

    @property
    def stalled(self) -> float:
        return self._stalled + (0 if self._since is None else monotonic() - self._since)

    def note_outage(self) -> None:
        self.met_outage = True

    def add_stall(self, seconds: float) -> None:
        self._stalled += seconds

    @contextmanager
    def queuing(self) -> Iterator[None]:
        self._shift(1, 0)
        try:
            yield
        finally:
            self._shift(-1, 0)

    @contextmanager
    def served(self) -> Iterator[None]:
        self._shift(0, 1)
        try:
            yield
        finally:
            self._shift(0, -1)

    def _shift(self, queuing: int, served: int) -> None:
        self._stalled = self.stalled
        self._queuing += queuing
        self._served += served
        self._since = monotonic() if self._queuing and not self._served else None
