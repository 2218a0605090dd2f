"""Measures the load that the heartbeat publishes."""

from lanes.execution.executor import Executor
from lanes.host.load import IdleCores, available_memory
from lanes.model.load import NodeLoad


class LoadMeter:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._cores = IdleCores()

    def read(self) -> NodeLoad:
        """Called on the heartbeat's thread, so it reads only numbers and what never changes size."""
        budget = self._executor.allocator.budget
        busy = [
            (budget.lanes[lane.name], min(len(lane.unfinished), lane.offer)) for lane in self._executor.lanes
        ]
        cpus_left = budget.cores - sum(plan.share * jobs for plan, jobs in busy)
        memory_left = budget.room - sum(plan.memory * jobs for plan, jobs in busy)
        return NodeLoad(
            budget.cores,
            round(max(0.0, min(cpus_left, self._cores.since_last_call())), 2),
            budget.room,
            max(0, min(memory_left, available_memory())),
            {
                lane.name: budget.lanes[lane.name].workers
                for lane in self._executor.lanes
                if not lane.node.stopping and lane.name not in self._executor.faults
            },
        )
