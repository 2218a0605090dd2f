"""Holds a lane's next job back until the memory that it needs is free."""

from time import monotonic

from lanes.execution.budget.allocator import Allocator
from lanes.execution.run import Run
from lanes.planning.footprints import Footprints
from lanes.policy.footprints import Need, need_of
from lanes.policy.lending import Demand


class Admission:
    def __init__(self, lane: str, allocator: Allocator, footprints: Footprints) -> None:
        # What the job that is held back needs beyond its worker's memory.
        self.lacking = 0
        self._since = 0.0
        self._lane = lane
        self._allocator = allocator
        self._footprints = footprints

    def need_of(self, run: Run) -> Need:
        budget = self._allocator.budget
        of_lane = budget.lanes[self._lane].config.memory
        learned = self._footprints.peak(run.task.name, run.size)
        if not run.task.is_async:
            learned = max(learned, self._footprints.worker_bytes)
        return need_of(run.task.rules.memory, of_lane, learned, run.killed_at, budget.largest_job)

    def admits(self, need: Need) -> bool:
        """Once this is true, the job must start or ask again."""
        extra = need.memory - self._allocator.budget.lanes[self._lane].memory
        if extra > 0 and not self._allocator.take_spare(extra):
            if not self.lacking:
                self._since = monotonic()
            self.lacking = extra
            if not self._allocator.clears(self._lane):
                return False
        self.lacking = 0
        return True

    def add_to(self, demand: Demand) -> Demand:
        if not self.lacking:
            return demand
        return demand._replace(waiting=max(1, demand.waiting), large=self.lacking, large_since=self._since)
