"""Keeps snoozing jobs to a share of what they hold, since the job that they wait for may be behind them."""

from collections import deque
from time import monotonic
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.execution.locks import Locks
from lanes.execution.permits import Permits
from lanes.model.window import Window
from lanes.queue import timers
from lanes.queue.claimed_job import ClaimedJob
from lanes.queue.finished_attempt import FinishedAttempt

# Of the time, while other jobs wait.
_SHARE = 0.2
_MOST_REMEMBERED = 100_000


class _Stretched(NamedTuple):
    # Its id, generation and attempt.
    attempt: tuple[int, int, int]
    asked_for: float
    until: float
    lock: str | None
    partner: str | None
    held: tuple[str, ...]


class Snoozes:
    """Each snooze waits until those before it have been paid for. That is waived if no other job waits."""

    def __init__(self, locks: Locks, permits: Permits, window: Window) -> None:
        # How long the lane's last claim took, which for a short attempt is most of its cost.
        self.claim_seconds = 0.0
        self._locks, self._permits, self._window = locks, permits, window
        # For the lane, and for each lock and partner that snoozing jobs have held.
        self._paid_at: dict[str, float] = {}
        self._uncommitted: dict[ClaimedJob, _Stretched] = {}
        self._stretched: deque[_Stretched] = deque()

    @property
    def any_stretched(self) -> bool:
        return bool(self._stretched or self._uncommitted)

    @property
    def can_waive(self) -> bool:
        return any(map(self._has_room, self._stretched))

    def pace(self, attempts: list[FinishedAttempt], lane_places: int) -> None:
        """Lengthens the delays of those that snooze, before they are committed. None passes its `give_up_at`."""
        for attempt in attempts:
            if attempt.outcome.kind == "snooze" and attempt.next_state.state == "waiting":
                job, last_look = attempt.job, attempt.last_look(self._window)
                if job.database_time(job.claimed_at) >= last_look:
                    attempt.give_up(self._window)
                else:
                    self._pace(
                        attempt, {"lane": lane_places}, max(last_look - job.database_time(monotonic()), 0)
                    )

    def note_committed(self, jobs: list[ClaimedJob]) -> None:
        if self._uncommitted:
            self._stretched += [self._uncommitted.pop(job) for job in jobs if job in self._uncommitted]

    async def waive(self, connection: Connection) -> None:
        """Gives the jobs the times that they asked for."""
        now, waived = monotonic(), set(filter(self._has_room, self._stretched))
        self._paid_at |= {name: now for each in waived for name in each.held}
        if waived:
            await timers.bring_forward(connection, [(*each.attempt, each.asked_for - now) for each in waived])
        self._stretched = deque(each for each in self._stretched if each not in waived)

    def _pace(self, attempt: FinishedAttempt, places: dict[str, int], longest: float) -> None:
        """`places` names what it held, each with how many jobs can hold that."""
        job, now, asked = attempt.job, monotonic(), min(attempt.next_state.delay or 0.0, longest)
        attempt.next_state = attempt.next_state._replace(delay=asked)
        if lock := self._locks.held.get(job):
            places[f"lock {lock}"] = 1
        if partner := job.task.rules.partner:
            places[f"partner {partner}"] = self._permits.worth_claiming(partner)
        took = attempt.outcome.elapsed + (self.claim_seconds if job.cost is None else 0)
        paid_at = {
            name: max(self._paid_at.get(name, 0.0), now - took) + took / (_SHARE * max(count, 1))
            for name, count in places.items()
        }
        if len(self._paid_at) > _MOST_REMEMBERED:
            self._paid_at.clear()
        self._paid_at |= paid_at
        while self._stretched and self._stretched[0].until < now:
            self._stretched.popleft()
        if (until := min(max(paid_at.values()), now + longest)) > now + asked:
            attempt.next_state = attempt.next_state._replace(delay=until - now)
            identity = job.id, job.generation, job.attempt
            self._uncommitted[job] = _Stretched(identity, now + asked, until, lock, partner, tuple(places))

    def _has_room(self, snooze: _Stretched) -> bool:
        """Whether no other job here has its lock, or the last of its permits."""
        if snooze.lock and snooze.lock in self._locks.held.values():
            return False
        partner = snooze.partner
        return not partner or self._permits.jobs[partner] < max(1, self._permits.worth_claiming(partner))
