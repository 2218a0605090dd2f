"""Sends one at-most-once job ahead, to find out that its partner is down before the others of its task are claimed.

One that has begun cannot go back to the queue.
"""

import asyncio
from time import monotonic

from lanes.execution.lane import Lane
from lanes.queue.claimed_job import ClaimedJob

_LEAD_SECONDS = 1.0


class Leaders:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        # For each at-most-once task, its first job since the node started or its partner last held it.
        self._jobs: dict[str, ClaimedJob | None] = {
            name: None for name, task in lane.tasks.items() if task.rules.at_most_once
        }

    def limit(self, caps: dict[str, int]) -> dict[str, int]:
        if self._jobs and self._lane.partners.gates:
            held = self._lane.partners.held_tasks()
            for name, leader in self._jobs.items():
                if leader is None or name in held:
                    self._jobs[name], caps[name] = None, min(caps.get(name, 1), 1)
                elif leader in self._lane.unfinished and monotonic() - leader.claimed_at < _LEAD_SECONDS:
                    caps[name] = 0
        return caps

    def choose_from(self, jobs: list[ClaimedJob]) -> None:
        for job in jobs if self._jobs else ():
            if self._jobs.get(job.task.name, job) is None:
                self._jobs[job.task.name] = job
                asyncio.get_running_loop().call_later(1.05 * _LEAD_SECONDS, self._lane.room_changed.set)
