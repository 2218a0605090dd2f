"""Looks at busy workers from outside, to count their subprocesses and the jobs that never report."""

import asyncio
from collections.abc import Collection
from time import monotonic

from lanes.host.family import all_processes, family_of, memory_of
from lanes.runtime.execution.process_lane import ProcessLane

_INTERVAL_SECONDS = 0.5


async def sample_workers(lanes: Collection[ProcessLane]) -> None:
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        settled_in = monotonic() - _INTERVAL_SECONDS / 5
        fronts = {
            worker: worker.orders[0]
            for lane in lanes
            for worker in lane.pool.workers
            if worker.orders and worker.front_since < settled_in
        }
        if not fronts:
            continue
        samples = await asyncio.to_thread(_measure, [worker.process.pid for worker in fronts])
        for (worker, front), (cpu, memory) in zip(fronts.items(), samples, strict=True):
            if worker.orders and worker.orders[0] is front:
                worker.seen_cpu, worker.seen_peak = cpu, max(worker.seen_peak, memory)


def _measure(leaders: list[int]) -> list[tuple[float, int]]:
    processes = all_processes()
    families = [family_of(processes, [leader]) for leader in leaders]
    return [(sum(member.cpu_seconds for member in family), memory_of(family)) for family in families]
