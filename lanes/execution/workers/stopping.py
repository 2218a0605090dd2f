"""The worker's side of a running job's steps, and of the two ways in which its supervisor can stop it."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from lanes.execution.failures import Stopped
from lanes.execution.workers.messages import STOP, STOP_SIGNAL, JobOrder
from lanes.model.outcome import Outcome


class WorkerSink:
    """Make it in the main thread, which runs the jobs."""

    def __init__(self, send: Callable[[Outcome], None], stops: int) -> None:
        # The supervisor is about to kill this process, and wants no more from it.
        self.is_doomed = False
        self.order: JobOrder | None = None
        self._send, self._stops = send, stops
        # A job's threads may report progress. Nor may `Stopped` cut a frame in two.
        self._sending = threading.RLock()
        self._main_is_sending = False
        signal.signal(STOP_SIGNAL, self._on_signal)

    def begin(self, order: JobOrder) -> "JobSink":
        self.order = order
        return JobSink(self, order)

    def end(self) -> None:
        with self._sending:
            self.order = None

    def send(self, order: JobOrder, step: Outcome) -> None:
        in_main = threading.current_thread() is threading.main_thread()
        with self._sending:
            if order is self.order and not self.is_doomed:
                self._main_is_sending = in_main
                try:
                    self._send(step)
                finally:
                    self._main_is_sending = False
                if self.is_doomed and in_main:
                    raise Stopped

    def is_asked_to_stop(self, order: JobOrder) -> bool:
        with suppress(BlockingIOError):
            asked = dict(STOP.iter_unpack(os.read(self._stops, 4096 * STOP.size)))
            return asked.get(order.job_id) == order.attempt
        return False

    def _on_signal(self, *_: object) -> None:
        self.is_doomed = True
        if self.order and not self._main_is_sending:
            raise Stopped


class JobSink:
    __slots__ = ("_order", "_worker")

    def __init__(self, worker: WorkerSink, order: JobOrder) -> None:
        self._worker, self._order = worker, order

    def record(self, step: Outcome) -> None:
        self._worker.send(self._order, step)

    async def keep_pace(self) -> None:
        """A supervisor that is behind stops reading, and `record` then waits."""

    def should_stop(self) -> bool:
        return self._worker.is_doomed or self._worker.is_asked_to_stop(self._order)
