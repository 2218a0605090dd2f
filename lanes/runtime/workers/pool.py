"""Keeps a lane's workers alive, at the number that it should have."""

import asyncio
import itertools
import logging
import os
import sys
from time import monotonic

from lanes.host.guardian import Guardian
from lanes.model.config import Config, LaneConfig
from lanes.model.errors import ConfigError
from lanes.model.redaction import known_secrets
from lanes.runtime.workers.messages import Setup
from lanes.runtime.workers.worker import Owner, Worker

log = logging.getLogger("lanes.lane")

_EXIT_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 30.0


class WorkerPool:
    def __init__(self, config: Config, lane: LaneConfig, node: str, guardian: Guardian, owner: Owner) -> None:
        self.size = 0
        self.workers: list[Worker] = []
        self._config = config
        self._lane = lane
        self._node = node
        self._guardian = guardian
        self._owner = owner
        self._loop = asyncio.get_running_loop()
        self._first_start: asyncio.Future[None] = self._loop.create_future()
        self._failed_starts = 0
        self._paused_until = 0.0

    async def start(self, size: int) -> None:
        """Waits for the first workers, and raises if they cannot load the app."""
        self.resize(size)
        if size:
            await self._first_start

    def resize(self, size: int) -> None:
        """A busy worker that is one too many leaves when it is idle, at a later call."""
        self.size = size
        staying = [worker for worker in self.workers if worker.leaving_since is None]
        for worker in [worker for worker in staying if worker.idle][: max(0, len(staying) - size)]:
            self.dismiss(worker)
        for _ in range(size - len(staying)):
            if monotonic() >= self._paused_until:
                self._spawn()

    def dismiss(self, worker: Worker) -> None:
        worker.dismiss()
        self._loop.call_later(_EXIT_SECONDS, self._kill_if_alive, worker)

    def started(self, worker: Worker) -> None:
        worker.ready = True
        self._failed_starts = 0
        if not self._first_start.done() and all(other.ready for other in self.workers):
            self._first_start.set_result(None)

    def failed_to_start(self, cause: str) -> None:
        message = f"A worker of the lane {self._lane.name} could not start: {cause}"
        if not self._first_start.done():
            self._first_start.set_exception(ConfigError(message))
            self.size = 0
        elif self.size:
            log.error("%s", message)
            pause = min(0.1 * 2 ** min(self._failed_starts, 10), _LONGEST_PAUSE_SECONDS)
            self._failed_starts += 1
            self._paused_until = monotonic() + pause
            self._loop.call_later(pause + 0.01, lambda: self.resize(self.size))

    def remove(self, worker: Worker) -> None:
        self.workers.remove(worker)
        self.resize(self.size)

    async def close(self, seconds: float) -> None:
        """Workers that have not left within `seconds` are the guardian's to end."""
        self.resize(0)
        for worker in self.workers:
            if worker.leaving_since is None:
                worker.kill()
        deadline = monotonic() + seconds
        while self.workers and monotonic() < deadline:
            await asyncio.sleep(0.005)

    def _kill_if_alive(self, worker: Worker) -> None:
        if worker in self.workers:
            worker.kill()

    def _spawn(self) -> None:
        config = self._config
        taken = {worker.number for worker in self.workers if worker.leaving_since is None}
        number = next(number for number in itertools.count() if number not in taken)
        setup = Setup(config.app, str(config.folder), sys.path, self._node, config.log, known_secrets())
        try:
            self.workers.append(Worker(number, setup, os.environ, self._guardian, self._owner))
        except OSError as error:
            self.failed_to_start(str(error))
