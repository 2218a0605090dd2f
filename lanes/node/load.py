"""Measures the load that the heartbeat publishes."""

from lanes.execution.executor import Executor
from lanes.host.load import IdleCores, available_memory
from lanes.model.load import NodeLoad


def measure_load(executor: Executor, cores: IdleCores) -> NodeLoad:
    """Called on the heartbeat's thread, so it reads only numbers and what never changes size."""
    budget = executor.allocator.budget
    busy = [(budget.lanes[lane.name], min(len(lane.unfinished), lane.offer)) for lane in executor.lanes]
    cpus_left = budget.cores - sum(plan.share * jobs for plan, jobs in busy)
    memory_left = budget.room - sum(plan.memory * jobs for plan, jobs in busy)
    return NodeLoad(
        budget.cores,
        round(max(0.0, min(cpus_left, cores.since_last_call())), 2),
        budget.room,
        max(0, min(memory_left, available_memory())),
        {
            lane.name: budget.lanes[lane.name].workers
            for lane in executor.lanes
            if not lane.node.stopping and lane.name not in executor.faults
        },
    )
