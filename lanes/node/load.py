"""Measures the load that the heartbeat publishes."""

from lanes.execution.crew import Crew
from lanes.host.load import IdleCores, available_memory
from lanes.model.load import NodeLoad


class LoadMeter:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._cores = IdleCores()

    def read(self) -> NodeLoad:
        """Called on the heartbeat's thread, so it reads only numbers and what never changes size."""
        budget = self._crew.allocator.budget
        busy = [(budget.lanes[lane.name], min(lane.unfinished, lane.offer)) for lane in self._crew.lanes]
        cpus_left = budget.cores - sum(plan.share * jobs for plan, jobs in busy)
        memory_left = budget.room - sum(plan.memory * jobs for plan, jobs in busy)
        return NodeLoad(
            budget.cores,
            round(max(0.0, min(cpus_left, self._cores.since_last_call())), 2),
            budget.room,
            max(0, min(memory_left, available_memory())),
            {
                lane.name: budget.lanes[lane.name].workers
                for lane in self._crew.lanes
                if not lane.node.stopping and lane.name not in self._crew.faults
            },
        )
