"""Runs the async jobs of a node that died one at a time, so that another death names its cause."""

from collections import deque
from typing import TYPE_CHECKING

from lanes.runtime.run import Run

if TYPE_CHECKING:
    from lanes.runtime.execution.async_lane import AsyncLane


class Quarantine:
    """While it is active, no async lane of this node starts any other job."""

    def __init__(self) -> None:
        self.lanes: list[AsyncLane] = []
        self.active = False
        self._suspects: deque[tuple[AsyncLane, Run]] = deque()

    def admit(self, lane: "AsyncLane", run: Run) -> None:
        self._suspects.append((lane, run))
        self.active = True

    def release(self, lane: "AsyncLane") -> list[Run]:
        """Hands a lane's unstarted suspects back to it."""
        released = [run for owner, run in self._suspects if owner is lane]
        self._suspects = deque(entry for entry in self._suspects if entry[0] is not lane)
        return released

    def advance(self) -> None:
        if any(lane.running for lane in self.lanes):
            return
        if self._suspects:
            lane, run = self._suspects.popleft()
            lane.start(run, alone=True)
            return
        self.active = False
        for lane in self.lanes:
            lane.dispatch()
            lane.room_changed.set()
