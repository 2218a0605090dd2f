"""Puts the join of a split in line when its parts have ended."""

import asyncio
from collections.abc import Callable
from time import monotonic

from lanes.db.link import Link
from lanes.host.flag import Flag
from lanes.queue import joins

_PAUSE_SECONDS = 0.02


async def release_joins(link: Link, poll: float, count_ended: Callable[[], int], announced: Flag) -> None:
    """While joins wait, it looks again as soon as this node has ended a job, and else at each poll."""
    while True:
        ended, began = count_ended(), monotonic()
        waiting = await link.retry(joins.release)
        await asyncio.sleep(min(max(_PAUSE_SECONDS, 4 * (monotonic() - began)), 5))
        if not waiting:
            await announced.wait(poll)
        while waiting and count_ended() == ended and monotonic() - began < poll:
            await asyncio.sleep(2 * _PAUSE_SECONDS)
