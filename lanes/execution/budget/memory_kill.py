"""Looks at workers from outside: counts their subprocesses, and ends a job that takes too much memory."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from time import monotonic

from lanes.execution.budget.allocator import Allocator
from lanes.execution.lane import Lane
from lanes.execution.process_lane import ProcessLane
from lanes.execution.workers.worker import Worker
from lanes.host.family import all_processes, family_of, held_bytes, memory_of
from lanes.host.threads import in_thread
from lanes.policy.footprints import choose_victim

# A worker's own size is one small read. Finding its subprocesses takes a read for every process there is.
_GLANCE_SECONDS = 0.05
_SEARCH_SECONDS = 0.5
_YOUNG_SECONDS = 0.1


class WorkerWatch:
    def __init__(self, lanes: Collection[Lane], allocator: Allocator) -> None:
        self._pools = [lane for lane in lanes if isinstance(lane, ProcessLane)]
        self._others = [lane for lane in lanes if lane not in self._pools]
        self._allocator = allocator
        # The whole family's memory, for the workers that had subprocesses at the last search.
        self._families: dict[Worker, int] = {}

    async def serve(self) -> None:
        searched = 0.0
        while True:
            workers = {worker: lane for lane in self._pools for worker in lane.pool.workers}
            if not any(worker.orders for worker in workers) and not any(
                lane.unfinished for lane in self._pools
            ):
                self._families = {}
                await self._allocator.workers_busy.wait(1)
                await asyncio.sleep(_GLANCE_SECONDS)
                continue
            if monotonic() - searched > _SEARCH_SECONDS:
                with suppress(OSError):  # jobs hold every descriptor just now
                    await self._search(workers)
                searched = monotonic()
            self._enforce({worker: lane for worker, lane in workers.items() if worker in lane.pool.workers})
            await asyncio.sleep(_GLANCE_SECONDS)

    async def _search(self, workers: Collection[Worker]) -> None:
        begun_by = monotonic() - _YOUNG_SECONDS
        fronts = {w: w.orders[0] for w in workers if w.orders and w.front_since < begun_by}
        samples = await in_thread(_measure, [w.process.pid for w in fronts]) if fronts else []
        self._families = {}
        for (worker, front), (cpu, (resident, held), members) in zip(fronts.items(), samples, strict=True):
            if worker.orders and worker.orders[0] is front:
                worker.seen_cpu, worker.seen_peak = cpu, max(worker.seen_peak, resident)
                if members > 1:
                    self._families[worker] = held

    def _enforce(self, workers: dict[Worker, ProcessLane]) -> None:
        used: dict[Worker, int] = {}
        for worker, lane in workers.items():
            if not worker.serving:
                continue
            # With no peak, the job that the search saw has ended.
            family = self._families.get(worker, 0) if worker.seen_peak else 0
            memory, confinement = max(held_bytes(worker.process.pid), family), worker.confinement
            if worker.orders and not confinement.group and memory > (confinement.limit or memory):
                lane.end_for_memory(worker, memory)
            else:
                used[worker] = memory
        if sum(used.values()) > self._room_for(len(used)):
            needs = {worker: worker.confinement.need.memory * bool(worker.orders) for worker in used}
            idle = {w: memory for w, memory in used.items() if w.idle and memory > workers[w].plan.memory}
            victim = choose_victim(idle or used, needs)
            workers[victim].end_for_memory(victim, used[victim])

    def _room_for(self, workers: int) -> int:
        budget = self._allocator.budget
        demands = [(lane.demand(), lane.plan.cost) for lane in self._others]
        slots = sum(demand.running * cost + demand.extra for demand, cost in demands)
        return budget.room - workers * budget.memory.per_worker - slots


def _measure(leaders: list[int]) -> list[tuple[float, tuple[int, int], int]]:
    processes = all_processes()
    families = [family_of(processes, [leader]) for leader in leaders]
    return [(sum(m.cpu_seconds for m in family), memory_of(family), len(family)) for family in families]
