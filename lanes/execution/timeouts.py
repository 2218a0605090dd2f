"""Stops the jobs that have run past their timeout, or past the lease that their lock or permit rests on."""

import asyncio
from time import monotonic

from lanes.execution.lane import STALE_SECONDS, STUCK_SECONDS, Lane
from lanes.model.outcome import Outcome
from lanes.model.units import format_seconds

_TICK_SECONDS = 0.05


async def watch_timeouts(lane: Lane) -> None:
    while True:
        while lane.unfinished:
            due = monotonic() + _TICK_SECONDS
            await asyncio.sleep(_TICK_SECONDS)
            # After a stall, ends that happened in time are still unread. Let them in first.
            if monotonic() - due > STUCK_SECONDS:
                await asyncio.sleep(0.005)
            _check(lane, monotonic())
        await lane.work_arrived.wait()


def _check(lane: Lane, now: float) -> None:
    for job, seconds in lane.running_times(now):
        if seconds > STUCK_SECONDS:
            lane.count_as_long(job)
        if seconds + lane.steps.timed_before(job) > (timeout := job.task.rules.timeout):
            counted = ", counting the attempts that it resumed" if job.resume and job.resume.timed else ""
            error = f"It ran past its timeout of {format_seconds(timeout)}{counted}."
            lane.stop(job, Outcome("timeout", error=error))
    lane.check_running(now)
    if now > lane.node.lease_sure_until and (lane.locks.held or lane.permits.jobs.total()):
        holders = [job for job in lane.unfinished if job in lane.locks.held or job.task.rules.partner]
        if running := [job for job in holders if job not in lane.stopped_as]:
            lane.interrupt(
                running, "Its node lost the database, and could not keep its lock or permit.", True
            )
    for job in lane.permits.kept_waiting(before=now - STALE_SECONDS):
        lane.interrupt([job], "Other nodes hold the partner's permits.")
