"""How many workers each lane should have just now, and whether a large job may start.

Memory is handed out in this order: to jobs that run, one worker for every lane, each busy lane's own
size, a large job, borrowers, and last the idle workers of a lane's own size. A large job whose lane has
run empty for it goes to the front, so nothing that starts later can starve it.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from lanes.policy.budget import Budget


class Demand(NamedTuple):
    running: int = 0
    # Jobs, and calls of ctx.compute, that would start if they had a worker.
    waiting: int = 0
    # Bytes that the running jobs hold beyond their workers' memory.
    extra: int = 0
    # Bytes that the lane's next job needs beyond its worker's memory, and since when it has waited.
    large: int = 0
    large_since: float = 0.0


class Shares(NamedTuple):
    # A lane that runs more jobs than this starts none until enough have ended.
    workers: dict[str, int]
    # The lanes whose large job may start.
    cleared: frozenset[str]
    # Bytes that nobody holds or waits for.
    spare: int


def lend(budget: Budget, demands: Mapping[str, Demand]) -> Shares:
    """A lane that is missing from `demands` is idle."""
    demands = {name: demands.get(name, Demand()) for name in budget.lanes}
    due = _Allotment(budget, demands, most=None)
    # Borrowed jobs are never killed, so what is due may not be free yet.
    now = _Allotment(budget, demands, most=due.workers)
    workers = {name: min(due.workers[name], now.workers[name]) for name in demands}
    return Shares(workers, frozenset(due.cleared & now.cleared), max(0, min(due.free, now.free)))


class _Allotment:
    """Without `most`, as if no worker were held yet. With it, beside the jobs that run."""

    def __init__(self, budget: Budget, demands: Mapping[str, Demand], most: Mapping[str, int] | None) -> None:
        self._lanes = lanes = budget.lanes
        self._demands = demands
        self._most = most or {name: lane.max_workers for name, lane in lanes.items()}
        self._wanted = {name: demand.running + demand.waiting for name, demand in demands.items()}
        self._cores = budget.cores
        # A worker whose job holds extra memory is never up for sharing out.
        self.workers = {n: d.running if most else min(d.running, d.extra, 1) for n, d in demands.items()}
        self.free = budget.room - sum(self.workers[n] * lanes[n].cost + d.extra for n, d in demands.items())
        self.cleared: set[str] = set()

        large = sorted((n for n in demands if demands[n].large), key=lambda n: demands[n].large_since)
        first = [name for name in large if not demands[name].running]
        if most:
            self._grow(lambda name: not self.workers[name])  # what is kept for a lane is never on loan
        for name in first:
            self._set_aside(name)
        self._grow(lambda name: not self.workers[name] and self._wanted[name] > 0)
        self._grow(lambda name: not self.workers[name])
        self._grow(lambda name: self.workers[name] < min(self._wanted[name], lanes[name].workers))
        for name in large:
            if name not in first and self.workers[name] > demands[name].running:
                self._set_aside(name)
        self._grow(lambda name: self.workers[name] < self._wanted[name] and self._has_core_for(name))
        self._grow(lambda name: self.workers[name] < lanes[name].workers)

    def _set_aside(self, name: str) -> None:
        """Takes the memory even if it is not free, which keeps everyone behind it waiting."""
        self.free -= self._demands[name].large
        if not self.workers[name]:
            self.workers[name] = 1
            self.free -= self._lanes[name].cost
            if self.free < 0:
                self.workers[name] = 0
        if self.free >= 0:
            self.cleared.add(name)

    def _grow(self, wants: Callable[[str], bool]) -> None:
        lanes, workers = self._lanes, self.workers
        while able := [
            name
            for name, lane in lanes.items()
            if workers[name] < self._most[name] and lane.cost <= max(0, self.free) and wants(name)
        ]:
            name = min(able, key=lambda name: workers[name] / lanes[name].workers)
            # Slots that take no memory compete for nothing, and there may be thousands.
            workers[name] = workers[name] + 1 if lanes[name].cost else lanes[name].workers
            self.free -= lanes[name].cost

    def _has_core_for(self, name: str) -> bool:
        """Half of what a worker needs will do: a core that stays idle is the greater loss."""
        busy = {
            other: min(
                min(self.workers[other], self._wanted[other]) * lane.share, lane.config.max_cpus or 1e9
            )
            for other, lane in self._lanes.items()
        }
        lane = self._lanes[name]
        idle = min(self._cores - sum(busy.values()), (lane.config.max_cpus or 1e9) - busy[name])
        return idle >= lane.share / 2 - 1e-9
