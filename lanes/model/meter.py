"""The time accounts of one attempt that runs in the supervisor."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic

import msgspec


class Meter(msgspec.Struct, eq=False, gc=False):
    """Keeps queuing for a permit, a core or a connection apart from waiting for an answer.

    A job may have several calls under way. It is stalled while some are queuing and none is being served.
    """

    compute: float = 0.0
    # The database broke off one of its `ctx.db` queries.
    met_outage: bool = False
    # It has given way to the event loop.
    suspended: bool = False
    # To call when the job's function has ended, for the connections that it has not given back.
    endings: tuple[Callable[[], object], ...] = ()
    _stalled: float = 0.0
    _since: float | None = None
    _queuing: int = 0
    _served: int = 0

    @property
    def stalled(self) -> float:
        return self._stalled + (0 if self._since is None else monotonic() - self._since)

    def add_stall(self, seconds: float) -> None:
        self._stalled += seconds

    def queuing(self) -> AbstractContextManager[None]:
        return self._counting(1, 0)

    def served(self) -> AbstractContextManager[None]:
        return self._counting(0, 1)

    @contextmanager
    def at_end(self, callback: Callable[[], object]) -> Iterator[None]:
        self.endings += (callback,)
        try:
            yield
        finally:
            self.endings = tuple(other for other in self.endings if other is not callback)

    @contextmanager
    def _counting(self, queuing: int, served: int) -> Iterator[None]:
        self._shift(queuing, served)
        try:
            yield
        finally:
            self._shift(-queuing, -served)

    def _shift(self, queuing: int, served: int) -> None:
        self._stalled = self.stalled
        self._queuing += queuing
        self._served += served
        self._since = monotonic() if self._queuing and not self._served else None
