"""Keeps the place of a job in a graph until its commit, if its dependents would pass the jobs that wait."""

import heapq
from collections.abc import Iterable
from itertools import takewhile
from time import monotonic

from lanes.host.flag import Flag
from lanes.model.streams import Stream
from lanes.policy.order import KEPT_PLACE_SECONDS, Head, OrderKey, passing_bound
from lanes.queue.claimed_job import ClaimedJob

# It stands for the jobs that a commit may be about to let go.
DEPENDENTS = Stream("")


class KeptPlaces:
    def __init__(self, room_changed: Flag) -> None:
        self._room_changed = room_changed
        # For each uncommitted job, the oldest first: where its dependents may stand in the order, and until when.
        self._kept: dict[ClaimedJob, tuple[OrderKey, float]] = {}
        # The same place, for the commits since the lane last looked. Their notices may still be on the way.
        self._let_go: OrderKey | None = None

    def keep(self, ended: Iterable[ClaimedJob]) -> None:
        until = monotonic() + KEPT_PLACE_SECONDS
        self._kept |= {job: (job.dependents_order, until) for job in ended if job.dependents_order}

    def free(self, committed: Iterable[ClaimedJob]) -> None:
        if self._kept and (keys := [self._kept.pop(job)[0] for job in committed if job in self._kept]):
            self._let_go = min(*keys, self._let_go or keys[0])
            self._room_changed.set()

    def take_news(self) -> OrderKey | None:
        """The jobs after this key may have been passed by some that the lane has not heard of."""
        key, self._let_go = self._let_go, None
        return key and passing_bound(key)

    def heads(self, places: int) -> list[Head]:
        """They compete for places like waiting jobs, and are never claimed."""
        now = monotonic()
        for job in list(takewhile(lambda job: self._kept[job][1] <= now, self._kept)):
            del self._kept[job]
        keys = [key for key, _ in self._kept.values()] + ([self._let_go] * places if self._let_go else [])
        return [Head(passing_bound(key), DEPENDENTS, 1, None) for key in heapq.nsmallest(places, keys)]

    def seconds_left(self) -> float | None:
        """Until it next gives up a place."""
        now = monotonic()
        return next((until - now for _, until in self._kept.values() if until > now), None)
