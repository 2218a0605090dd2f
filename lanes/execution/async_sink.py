"""Takes an async job's steps to its lane."""

import asyncio
import threading
from functools import cached_property
from time import monotonic

from lanes.execution.steps import Steps
from lanes.host.flag import Flag
from lanes.model.outcome import Outcome
from lanes.queue.claimed_job import ClaimedJob

# A generator that never waits still gives the event loop a turn this often.
_TURN_SECONDS = 0.004


class AsyncSink:
    def __init__(self, steps: Steps, job: ClaimedJob) -> None:
        self._steps, self._job = steps, job
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._turn_ends = 0.0

    @cached_property
    def pace_changed(self) -> Flag:
        return Flag()

    def record(self, step: Outcome) -> None:
        if threading.get_ident() == self._thread:
            self._steps.record(self._job, step)
        else:
            self._loop.call_soon_threadsafe(self._steps.record, self._job, step)

    async def keep_pace(self) -> None:
        while self._steps.is_behind(self._job):
            await self.pace_changed.wait()
        if monotonic() > self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = monotonic() + _TURN_SECONDS

    def should_stop(self) -> bool:
        return self._job in self._steps.stopping
