"""The jobs of a stream that are not yet enqueued. One chunk is on its way at a time, so they arrive in order."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeAlias, cast

from lanes.model.job import Enqueued, EnqueueReport, Job

_LONGEST_WAIT_SECONDS = 1.0

# See `producing.insert`.
Send: TypeAlias = Callable[[list[Job], set[int] | None], Awaitable[list[Enqueued]]]


class Outbox:
    def __init__(self, start: Send) -> None:
        self.report = EnqueueReport()
        self.jobs: deque[Job] = deque()
        self.due = monotonic() + _LONGEST_WAIT_SECONDS
        self._start = start
        self._graphs: set[int] = set()
        self._sent: deque[tuple[int, Awaitable[list[Enqueued]]]] = deque()
        # `watch` may run in another thread.
        self._lock = threading.Lock()
        self._watched = True

    async def send(self, wait: bool) -> None:
        self.unwatch()
        await self.land()
        self._start_chunk()
        if wait:
            await self.land()
        self.due, self._watched = monotonic() + _LONGEST_WAIT_SECONDS, True

    async def land(self) -> None:
        while self._sent:
            count, answers = self._sent.popleft()
            self.report.add(count, await answers)

    async def watch(self) -> None:
        """Sends what has gathered while the source keeps its reader waiting. `start` must return futures."""
        while True:
            await asyncio.sleep(_LONGEST_WAIT_SECONDS / 4)
            with self._lock:
                if self._watched and monotonic() >= self.due and all(_arrived(s) for _, s in self._sent):
                    self._start_chunk()

    def unwatch(self) -> None:
        with self._lock:
            self._watched = False

    def _start_chunk(self) -> None:
        if chunk := [self.jobs.popleft() for _ in range(len(self.jobs))]:
            self._sent.append((len(chunk), self._start(chunk, self._graphs)))


def _arrived(sent: Awaitable[list[Enqueued]]) -> bool:
    future = cast(asyncio.Future[list[Enqueued]], sent)
    return future.done() and not future.exception()
