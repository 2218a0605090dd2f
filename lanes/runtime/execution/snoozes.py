"""Keeps snoozing jobs to a share of their lane, since the job that they wait for may be behind them."""

from collections import deque
from time import monotonic
from typing import NamedTuple

from lanes.runtime.run import Run
from lanes.store import timers
from lanes.store.types import Connection

# Of the lane's time, while other jobs wait.
_SHARE = 0.2


class _Stretched(NamedTuple):
    run: Run
    asked_for: float
    until: float


class Snoozes:
    """Each snooze waits until those before it have been paid for. A lane with a place to spare waives that."""

    def __init__(self) -> None:
        # How long the lane's last claim took, which for a short attempt is most of its cost.
        self.claim_seconds = 0.0
        self._paid_at = 0.0
        self._stretched: deque[_Stretched] = deque()

    @property
    def any_stretched(self) -> bool:
        return bool(self._stretched)

    def pace(self, run: Run, places: int) -> None:
        """Before its verdict is committed."""
        now, asked = monotonic(), run.verdict.delay or 0.0
        took = run.outcome.elapsed + (self.claim_seconds if run.cost is None else 0)
        self._paid_at = max(self._paid_at, now - took) + took / (_SHARE * max(places, 1))
        while self._stretched and self._stretched[0].until < now:
            self._stretched.popleft()
        if self._paid_at > now + asked:
            run.verdict = run.verdict._replace(delay=self._paid_at - now)
            self._stretched.append(_Stretched(run, now + asked, self._paid_at))

    def can_waive(self, uncommitted: set[Run]) -> bool:
        return any(each.run not in uncommitted for each in self._stretched)

    async def waive(self, connection: Connection, uncommitted: set[Run]) -> None:
        """Gives the jobs the times that they asked for."""
        now = self._paid_at = monotonic()
        waived = {each.run: each.asked_for - now for each in self._stretched if each.run not in uncommitted}
        await timers.bring_forward(
            connection, [(run.id, run.generation, run.attempt, seconds) for run, seconds in waived.items()]
        )
        self._stretched = deque(each for each in self._stretched if each.run not in waived)
