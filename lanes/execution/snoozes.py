"""Keeps snoozing jobs to a share of what they hold, since the job that they wait for may be behind them."""

from collections import deque
from collections.abc import Callable, Mapping
from time import monotonic
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.execution.run import Run
from lanes.queue import timers

# Of the time, while other jobs wait.
_SHARE = 0.2
_MOST_REMEMBERED = 100_000


class _Stretched(NamedTuple):
    run: Run
    asked_for: float
    until: float
    held: tuple[str, ...]


class Snoozes:
    """Each snooze waits until those before it have been paid for. That is waived if no other job waits."""

    def __init__(self) -> None:
        # How long the lane's last claim took, which for a short attempt is most of its cost.
        self.claim_seconds = 0.0
        # For the lane, and for each lock and partner that snoozing jobs have held.
        self._paid_at: dict[str, float] = {}
        self._stretched: deque[_Stretched] = deque()

    @property
    def any_stretched(self) -> bool:
        return bool(self._stretched)

    def pace(self, run: Run, places: Mapping[str, int]) -> None:
        """Before its verdict is committed. `places` names what it held, each with how many jobs can hold that."""
        now, asked = monotonic(), run.verdict.delay or 0.0
        took = run.outcome.elapsed + (self.claim_seconds if run.cost is None else 0)
        paid_at = {
            name: max(self._paid_at.get(name, 0.0), now - took) + took / (_SHARE * max(count, 1))
            for name, count in places.items()
        }
        if len(self._paid_at) > _MOST_REMEMBERED:
            self._paid_at.clear()
        self._paid_at |= paid_at
        while self._stretched and self._stretched[0].until < now:
            self._stretched.popleft()
        if (until := max(paid_at.values())) > now + asked:
            run.verdict = run.verdict._replace(delay=until - now)
            self._stretched.append(_Stretched(run, now + asked, until, tuple(places)))

    def can_waive(self, has_room: Callable[[Run], bool]) -> bool:
        return any(has_room(each.run) for each in self._stretched)

    async def waive(self, connection: Connection, has_room: Callable[[Run], bool]) -> None:
        """Gives the jobs the times that they asked for."""
        now, waived = monotonic(), {}
        for each in self._stretched:
            if has_room(each.run):
                waived[each.run] = each.asked_for - now
                for name in each.held:
                    self._paid_at[name] = now
        if waived:
            await timers.bring_forward(
                connection,
                [(run.id, run.generation, run.attempt, seconds) for run, seconds in waived.items()],
            )
        self._stretched = deque(each for each in self._stretched if each.run not in waived)
