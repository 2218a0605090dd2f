"""All the lanes of a node, with their feeders."""

import asyncio

import anyio

from lanes.config.file import Config
from lanes.db.read_pool import Reads
from lanes.execution.async_lane import AsyncLane
from lanes.execution.budget.allocator import Allocator
from lanes.execution.budget.memory_kill import WorkerWatch
from lanes.execution.claiming.feeder import Feeder
from lanes.execution.claiming.reconciler import reconcile
from lanes.execution.job_threads import JobThreads
from lanes.execution.lane import Lane
from lanes.execution.metering import meter_child_tasks, note_borrower
from lanes.execution.process_lane import ProcessLane
from lanes.execution.quarantine import Quarantine
from lanes.execution.services import Facilities
from lanes.host.flag import Flag
from lanes.host.guardian import Guardian
from lanes.model.units import counted
from lanes.node.chores import keep_up
from lanes.node.node import Node
from lanes.partners.call_record import CallRecord
from lanes.planning.host_resources import HostResources


class Crew:
    def __init__(self, node: Node, guardian: Guardian, allocator: Allocator) -> None:
        self.allocator = allocator
        self._node = node
        self._guardian = guardian
        self._reads = Reads(node.database, note_borrower)
        self._quarantine = quarantine = Quarantine(node)
        configs = node.config.lanes.values()
        self.process_lanes = {
            c.name: ProcessLane(c, node, allocator, guardian, quarantine)
            for c in configs
            if c.kind == "process"
        }
        self.facilities = Facilities(
            node.partners, CallRecord(node.marks), self._reads.pool, self.process_lanes
        )
        self.async_lanes = {
            c.name: AsyncLane(c, node, allocator, self.facilities, quarantine)
            for c in configs
            if c.kind == "async"
        }
        self.lanes: list[Lane] = [*self.process_lanes.values(), *self.async_lanes.values()]
        self._claims, self._in_doubt = node.database.link("claims"), Flag()
        self._feeders = {
            lane.name: Feeder(lane, self._claims, self.doubt) for lane in self.lanes if lane.tasks
        }

    @property
    def unfinished(self) -> int:
        return sum(lane.unfinished for lane in self.lanes)

    @property
    def held(self) -> int:
        return sum(len(lane.held) for lane in self.lanes)

    @property
    def faults(self) -> dict[str, str]:
        """The lanes that have no worker, each with the cause."""
        return {name: fault for name, lane in self.process_lanes.items() if (fault := lane.pool.fault)}

    def describe(self) -> str:
        pools = [
            f"{name} with {counted(lane.pool.size, 'worker')}" for name, lane in self.process_lanes.items()
        ]
        return ", ".join(
            pools + [f"{name} with {counted(lane.slots, 'slot')}" for name, lane in self.async_lanes.items()]
        )

    async def start(self) -> None:
        meter_child_tasks(loop := asyncio.get_running_loop())
        loop.set_default_executor(JobThreads())
        await self._reads.start()
        self.allocator.rebalance()
        await asyncio.gather(*(lane.pool.wait_for_first() for lane in self.process_lanes.values()))

    def reconfigure(self, config: Config, host_resources: HostResources) -> None:
        """Raises ConfigError, and changes nothing, if the new sizes cannot fit."""
        self.allocator.adopt(config, host_resources)
        for lane in self.lanes:
            lane.config = config.lanes[lane.name]
        for name, pooled in self.process_lanes.items():
            pooled.pool.lane = config.lanes[name]
        self.allocator.rebalance()

    async def serve(self) -> None:
        async with anyio.create_task_group() as duties:
            for lane in self.lanes:
                duties.start_soon(keep_up, "Watching for timeouts", lane.serve)
            for feeder in self._feeders.values():
                duties.start_soon(keep_up, "Claiming", feeder.serve)
            duties.start_soon(keep_up, "Sharing out the budget", self.allocator.serve)
            duties.start_soon(keep_up, "Trying suspects", self._quarantine.serve)
            duties.start_soon(keep_up, "Watching memory", WorkerWatch(self.lanes, self.allocator).serve)
            duties.start_soon(keep_up, "Polling", self._poll)
            duties.start_soon(keep_up, "Checking claims", self._keep_reconciling)

    async def close(self) -> None:
        self._reads.cut()
        await asyncio.gather(*(lane.pool.close(seconds=2) for lane in self.process_lanes.values()))

    def hear_of(self, task: str, kind: str) -> None:
        if known := self._node.app.tasks.get(task):
            self._feeders[known.lane].hear_of(task, kind)

    def rescan(self) -> None:
        for feeder in self._feeders.values():
            feeder.look_again(feeder.lane.tasks)

    def doubt(self) -> None:
        """The database may disagree about what this node holds."""
        self._in_doubt.set()

    def recover(self, unanswered: bool) -> None:
        """The database has stopped answering, or contact is back after an outage or a pause of this process."""
        if unanswered:
            self._reads.cut()
        self.doubt()

    def wake(self) -> None:
        for feeder in self._feeders.values():
            feeder.wake()

    def stop_starting(self) -> None:
        self._node.stopping = True
        for lane in self.lanes:
            lane.give_back_unstarted()

    def interrupt_all(self, reason: str) -> None:
        for lane in self.lanes:
            lane.interrupt(list(lane.held), reason)

    async def _poll(self) -> None:
        """Catches whatever a lost notice would leave unseen."""
        settings = self._node.config.node
        while True:
            await asyncio.sleep(min(settings.poll, settings.lease))
            self.rescan()
            self._guardian.revive()

    async def _keep_reconciling(self) -> None:
        """Also with no cause for doubt, since a claim may commit long after its connection broke."""
        while True:
            await self._claims.retry(reconcile, self._node.id, self._feeders.values())
            await self._in_doubt.wait(self._node.config.node.lease / 3)
