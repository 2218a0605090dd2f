"""Keeps what the lanes hold in step with the database: stops cancelled jobs, and gives back unheard claims."""

from collections.abc import Collection

from lanes.db.types import DirectConnection
from lanes.execution.lane import Lane
from lanes.queue import claims, fence


async def reconcile(connection: DirectConnection, node_id: int, lanes: Collection[Lane]) -> None:
    """Call it on the link that claims, so that no claim is in flight to confuse the comparison."""
    held = [{(job.id, job.claim): job for job in lane.held} for lane in lanes]
    recorded = await claims.held_by(connection, node_id)
    for lane, jobs in zip(lanes, held, strict=True):
        if gone := [job for claim, job in jobs.items() if claim not in recorded and job in lane.unfinished]:
            lane.interrupt(gone, "The job was cancelled, or taken from this node.")
    if unknown := recorded.difference(*held):
        await fence.give_back(connection, unknown)
    for lane in lanes:
        await lane.locks.reconcile(connection)
        lane.room_changed.set()
