"""Keeps what the lanes hold in step with the database: stops cancelled jobs, and gives back unheard claims."""

from collections.abc import Collection

from lanes.db.types import DirectConnection
from lanes.execution.claiming.feeder import Feeder
from lanes.queue import claims, fence


async def reconcile(connection: DirectConnection, node_id: int, feeders: Collection[Feeder]) -> None:
    """Call it on the link that claims, so that no claim is in flight to confuse the comparison."""
    held = [{(run.id, run.claim): run for run in feeder.lane.held} for feeder in feeders]
    recorded = await claims.held_by(connection, node_id)
    for feeder, runs in zip(feeders, held, strict=True):
        if gone := [run for claim, run in runs.items() if claim not in recorded and not run.ended]:
            feeder.lane.interrupt(gone, "The job was cancelled, or taken from this node.")
    if unknown := recorded.difference(*held):
        await fence.give_back(connection, unknown)
    for feeder in feeders:
        await feeder.locking.reconcile(connection)
        feeder.wake()
