"""Notices a blocked event loop, names the job, and ends a node that is stuck for good."""

import asyncio
import faulthandler
import logging
import threading
from time import monotonic

from lanes.execution.metering import stepping
from lanes.model.units import format_seconds

log = logging.getLogger("lanes.node")

STUCK_LEASES = 10
_TICK_SECONDS = 0.25
_NOTICED_SECONDS = 1.0


class LoopWatch:
    def __init__(self, lease: float) -> None:
        self._limit = STUCK_LEASES * lease
        self._tick = monotonic()
        self._stopped = threading.Event()

    async def serve(self) -> None:
        threading.Thread(target=self._watch, name="loop watch", daemon=True).start()
        armed = 0.0
        try:
            while True:
                self._tick = monotonic()
                if self._tick - armed > self._limit / 20:
                    # This timer is in C, so it fires even while a job holds the interpreter lock.
                    faulthandler.dump_traceback_later(self._limit, exit=True, file=2)
                    armed = self._tick
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            faulthandler.cancel_dump_traceback_later()
            self._stopped.set()

    def _watch(self) -> None:
        reported = 0.0
        while not self._stopped.wait(_TICK_SECONDS):
            tick, job = self._tick, stepping.job
            if job and tick != reported and monotonic() - tick > _NOTICED_SECONDS:
                reported = tick
                log.warning(
                    "This job is blocking the event loop, which holds up every lane. Move blocking work to "
                    "ctx.compute or asyncio.to_thread. The node ends if this lasts %s.",
                    format_seconds(self._limit),
                    extra={"lanes_job": job},
                )
