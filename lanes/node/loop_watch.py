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


async def watch_loop(lease: float) -> None:
    limit, tick, armed, stopped = STUCK_LEASES * lease, monotonic(), 0.0, threading.Event()

    def name_blockers() -> None:
        reported = 0.0
        while not stopped.wait(_TICK_SECONDS):
            seen, job = tick, stepping.job
            if job and seen != reported and monotonic() - seen > _NOTICED_SECONDS:
                reported = seen
                log.warning(
                    "This job is blocking the event loop, which holds up every lane. Move blocking work to "
                    "ctx.compute or asyncio.to_thread. The node ends if this lasts %s.",
                    format_seconds(limit),
                    extra={"lanes_job": job},
                )

    threading.Thread(target=name_blockers, name="loop watch", daemon=True).start()
    try:
        while True:
            tick = monotonic()
            if tick - armed > limit / 20:
                # This timer is in C, so it fires even while a job holds the interpreter lock.
                faulthandler.dump_traceback_later(limit, exit=True, file=2)
                armed = tick
            await asyncio.sleep(_TICK_SECONDS)
    finally:
        faulthandler.cancel_dump_traceback_later()
        stopped.set()
