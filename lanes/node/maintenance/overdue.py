"""Moves jobs that have waited too long ahead of newer ones."""

from lanes.db.types import DirectConnection
from lanes.model.window import Window
from lanes.policy.holding import ageing, passing
from lanes.queue import nodes, timers

_LATE_SECONDS = 120


async def mark_overdue(connection: DirectConnection, window: Window) -> float:
    now = await nodes.clock(connection)
    if await timers.mark_overdue(connection, *ageing(window, now)):
        return 0
    pause = min(max(window.seconds / 32, 0.25), (window.next_change(now) - now).total_seconds())
    # Follow-ups and retries of jobs that missed the deadline are held until they are marked.
    return min(pause, _LATE_SECONDS) if passing(window, now) else pause
