"""Tells when nothing that this node can run is left."""

import asyncio
from dataclasses import dataclass, field

from lanes.db.link import Link
from lanes.execution.executor import Executor
from lanes.queue.work_left import Leftover, Reason, leftovers

# A partner that is down, or a lane with no workers, is waited for this long.
PATIENCE_SECONDS = 120


@dataclass
class Summary:
    """How a run of the supervisor ended."""

    done: int = 0
    failed: int = 0
    uncertain: int = 0
    drained: bool = False
    left: list[Leftover] = field(default_factory=list)

    @property
    def fell_short(self) -> bool:
        stuck = any(leftover.reason not in ("later", "upstream", "elsewhere") for leftover in self.left)
        return stuck or not self.drained or self.failed + self.uncertain > 0


async def wait_until_drained(link: Link, executor: Executor) -> list[Leftover]:
    """Returns what is left. Jobs that run elsewhere count as work: they may come back, or bring follow-ups."""
    node, partners = executor.node, executor.partners
    names, lane_names = list(node.app.tasks), [task.lane for task in node.app.tasks.values()]
    parked = partners.parked
    pause = 0.02
    while True:
        await asyncio.sleep(pause)
        if any(len(lane.held) > parked(lane.tasks) or lane.snoozes.any_stretched for lane in executor.lanes):
            pause = 0.02
            continue
        stranded: dict[str, Reason] = dict.fromkeys(partners.stranded_tasks(PATIENCE_SECONDS), "partner")
        for lane in executor.process_lanes.values():
            if lane.pool.down_for > PATIENCE_SECONDS:
                stranded |= dict.fromkeys(lane.tasks, "workers")
        left = [
            leftover._replace(reason=stranded.get(leftover.task, "due"))
            if leftover.reason == "due" or (leftover.reason == "running" and parked([leftover.task]))
            else leftover
            for leftover in await link.retry(
                leftovers, names, lane_names, node.mode.backfill, node.name, node.app.elsewhere
            )
        ]
        if not any(leftover.reason in ("due", "running") for leftover in left):
            return left
        pause = min(2 * pause, 0.5)
