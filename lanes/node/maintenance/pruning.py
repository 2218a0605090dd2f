"""Prunes old finished jobs, and keeps the table of their counts short."""

from lanes.db.types import DirectConnection
from lanes.queue import pruning

_BATCH = 1000
_SUM_SECONDS = 30


async def prune(connection: DirectConnection, keep: float) -> float:
    pruned = await pruning.prune(connection, keep, _BATCH)
    return 0.1 if pruned == _BATCH else min(max(keep / 2, 1), 600)


async def sum_counts(connection: DirectConnection) -> float:
    await pruning.sum_counts(connection)
    return _SUM_SECONDS
