"""Chooses which of a lane's yielding jobs are to stop at their next checkpoint: for a drain, or to make room."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from lanes.db.link import Link
from lanes.db.types import DirectConnection
from lanes.execution.claiming.placement import Placement
from lanes.execution.lane import Lane
from lanes.model.errors import InvalidJob
from lanes.model.streams import Stream
from lanes.model.task import AnyTask
from lanes.policy.ranks import is_yielding
from lanes.queue import claims, nodes, preemption
from lanes.queue.claimed_job import ClaimedJob
from lanes.queue.claims import Waiting

_DRAINED = "Its node was drained."
_MADE_ROOM = "It made room for tonight's work."
_LOOK_SECONDS = 0.5
# A node that has a free place will have claimed a job by then.
_PATIENCE_SECONDS = 1.0
# How far it reads past the jobs that it could make room for, since other nodes may be seeing to the first.
_READ_AHEAD = 100


class Preemptor:
    """Each look decides afresh, so a stop that is no longer needed is called off.

    `open_among` gives the streams that the lane may claim from now, and `on_found` is told of the tasks that wait.
    """

    def __init__(
        self,
        lane: Lane,
        placement: Placement,
        open_among: Callable[[list[Stream]], list[Stream]],
        on_found: Callable[[set[str]], None],
    ) -> None:
        self.may_be_drained = False
        self._lane, self._placement, self._open_among, self._on_found = lane, placement, open_among, on_found
        self._sponsored: list[int] = []

    async def serve(self, link: Link) -> None:
        """`link` is the one that claims, so that no claim is under way during a look."""
        steps = self._lane.steps
        while steps.any_yields:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._sponsored or steps.stopping or self._candidates() or self._drain_matters():
                await link.call(self._look)

    def _drain_matters(self) -> bool:
        return self.may_be_drained and any(job.task.is_generator for job in self._lane.unfinished)

    def _candidates(self) -> list[ClaimedJob]:
        """None unless the lane is full, and could use the place of one."""
        lane = self._lane
        if lane.load.free(lane.places) or not lane.places or lane.back_pressure.on:
            return []
        return [
            job
            for job, cost in lane.unfinished.items()
            if job.yields and job.task.is_generator and cost is None and not job.task.lock
        ]

    async def _look(self, connection: DirectConnection) -> None:
        lane, steps = self._lane, self._lane.steps
        self.may_be_drained = False
        if await nodes.is_draining(connection, lane.node.id):
            await self._sponsor(connection, [], 0)
            chosen, reason = list(lane.unfinished), _DRAINED
        else:
            chosen, reason = await self._in_the_way(connection), _MADE_ROOM
        if not lane.node.stopping:
            for job in steps.stopping.keys() - chosen:
                steps.let_go_on(job)
            for job in chosen:
                steps.stop_at_checkpoint(job, reason)

    async def _in_the_way(self, connection: DirectConnection) -> list[ClaimedJob]:
        lane, steps = self._lane, self._lane.steps
        jobs = [] if lane.node.stopping or not lane.node.mode.serves_the_night else self._candidates()
        if waiting := await self._kept_waiting(connection, len(jobs)) if jobs else []:
            yielding = await preemption.still_yielding(connection, [job.id for job in jobs])
            jobs = [job for job in self._candidates() if job.id in yielding]
        # A lane that has shrunk has no place until these have gone too.
        excess = max(0, lane.load.long - lane.places)
        needed = await self._sponsor(connection, waiting, max(0, len(jobs) - excess))
        jobs.sort(key=lambda job: (job not in steps.stopping, steps.usual_step(job)))
        return jobs[: needed + excess] if needed else []

    async def _sponsor(self, connection: DirectConnection, waiting: list[int], most: int) -> int:
        before, self._sponsored = self._sponsored, []
        self._sponsored = await preemption.sponsor(connection, waiting, most, before)
        return len(self._sponsored)

    async def _kept_waiting(self, connection: DirectConnection, places: int) -> list[int]:
        """The jobs of the night that lack only a place here."""
        lane, placement = self._lane, self._placement
        found = await claims.find_streams(connection, lane.name, lane.tasks)
        found = await placement.ours(connection, lane.tasks, found)
        caps, locks = lane.caps(), set[str]()
        waiting: list[Waiting] = []
        for stream in self._open_among([s for s, first in found.items() if not is_yielding(first.cursor[0])]):
            task = lane.tasks[stream.task]
            front = await claims.read_front(connection, stream, found[stream].cursor, places + _READ_AHEAD)
            front = [job for job in front if job.waited >= _PATIENCE_SECONDS and not is_yielding(job.rank)]
            if front and placement.decides(stream):
                front = await placement.sift(connection, stream, front, places)
            if front and task.lock:
                front = await _with_free_locks(connection, task, front, locks)
            if task.name in caps:
                front = front[: caps[task.name]]
                caps[task.name] -= len(front)
            if front:
                self._on_found({task.name})
            waiting += front
        return [job.id for job in sorted(waiting, key=lambda job: (job.rank, job.id))]


async def _with_free_locks(
    connection: DirectConnection, task: AnyTask, jobs: list[Waiting], spoken_for: set[str]
) -> list[Waiting]:
    """The first job under each free lock. Those locks are then `spoken_for`."""
    first: dict[str, Waiting] = {}
    for job in jobs:
        with suppress(InvalidJob):
            first.setdefault(task.lock_of(job.args), job)
    free = first.keys() - spoken_for - await preemption.taken_locks(connection, list(first))
    spoken_for |= free
    return [job for name, job in first.items() if name in free]
