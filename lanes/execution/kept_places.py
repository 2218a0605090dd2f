"""Keeps the place of a job in a graph until its commit, so that its dependents can compete for that place."""

import asyncio
from collections.abc import Iterable

from lanes.host.flag import Flag
from lanes.queue.claimed_job import ClaimedJob

# A commit that takes longer is not worth an idle place.
_LONGEST_SECONDS = 0.1


class KeptPlaces:
    def __init__(self, room_changed: Flag) -> None:
        # A commit may have let go jobs whose notice is still on its way.
        self.may_have_news = False
        self._room_changed = room_changed
        self._timers: dict[ClaimedJob, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return len(self._timers)

    def keep(self, ended: Iterable[ClaimedJob]) -> None:
        for job in ended:
            if job.in_graph and job.cost is None:
                self._timers[job] = asyncio.get_running_loop().call_later(_LONGEST_SECONDS, self.free, [job])

    def free(self, committed: Iterable[ClaimedJob]) -> None:
        for job in committed if self._timers else ():
            if timer := self._timers.pop(job, None):
                timer.cancel()
                self.may_have_news = True
                self._room_changed.set()
