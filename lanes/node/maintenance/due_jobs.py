"""Puts delayed jobs, retries and snoozes in line when their time has come."""

from lanes.db.types import DirectConnection
from lanes.queue import timers


async def release_due_jobs(connection: DirectConnection, poll: float) -> float:
    next_due = await timers.release_due(connection)
    return poll if next_due is None else min(next_due, poll)
