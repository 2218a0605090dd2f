"""Holds a lane's next job back until the memory that it needs is free."""

from time import monotonic
from typing import TYPE_CHECKING

from lanes.policy.footprints import Need, need_of
from lanes.policy.lending import Demand
from lanes.queue.claimed_job import ClaimedJob

if TYPE_CHECKING:
    from lanes.execution.lane import Lane


class Admission:
    def __init__(self, lane: "Lane") -> None:
        # What the job that is held back needs beyond its worker's memory.
        self.lacking = 0
        self._since = 0.0
        self._lane, self._allocator, self._footprints = lane, lane.allocator, lane.learner.footprints

    @property
    def short_of_memory(self) -> bool:
        return bool(self.lacking and self._lane.buffer)

    def need_of(self, job: ClaimedJob) -> Need:
        of_lane = self._lane.plan.config.memory
        learned = self._footprints.peak(job.task.name, job.size)
        if not job.task.is_async:
            learned = max(learned, self._footprints.worker_bytes)
        return need_of(
            job.task.rules.memory, of_lane, learned, job.killed_at, self._allocator.budget.largest_job
        )

    def admits(self, need: Need) -> bool:
        """Once this is true, the job must start or ask again."""
        was_short = self.short_of_memory
        extra = need.memory - self._lane.plan.memory
        if extra > 0 and not self._allocator.take_spare(extra):
            if not self.lacking:
                self._since = monotonic()
            self.lacking = extra
            if not self._allocator.clears(self._lane.name):
                return False
        self.lacking = 0
        if was_short:
            self._lane.room_changed.set()
        return True

    def add_to(self, demand: Demand) -> Demand:
        if not self.short_of_memory:
            self.lacking = 0
            return demand
        return demand._replace(waiting=max(1, demand.waiting), large=self.lacking, large_since=self._since)
